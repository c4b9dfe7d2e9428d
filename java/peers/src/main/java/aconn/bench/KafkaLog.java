package aconn.bench;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.time.Duration;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.concurrent.locks.LockSupport;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/** A topic of one partition, through Kafka's Java client. */
final class KafkaLog implements ReplicatedLog {
    /** A consumer returns this often, to see whether its run is over. */
    private static final Duration LONGEST_SLEEP = Duration.ofMillis(50);

    private final String broker;
    private final Run run;
    private final TopicPartition partition;

    /** With {@code syncs}, each broker syncs the log before an acknowledgement, which needs a majority of them. */
    KafkaLog(String broker, Run run, boolean syncs, int replicas) {
        this.broker = broker;
        this.run = run;
        partition = new TopicPartition("stream-" + run.streamId(), 0);
        Map<String, String> settings = new HashMap<>(syncs ? Map.of("flush.messages", "1") : Map.of());
        settings.put("min.insync.replicas", Integer.toString(replicas / 2 + 1));
        NewTopic topic = new NewTopic(partition.topic(), 1, (short) replicas).configs(settings);
        try (Admin admin = Admin.create(settings())) {
            for (int tries = 0; tries < 600 && await(admin.describeCluster().nodes()).size() < replicas; tries++) {
                LockSupport.parkNanos(TimeUnit.MILLISECONDS.toNanos(100));
            }
            await(admin.createTopics(List.of(topic)).all());
        }
    }

    private Map<String, Object> settings() {
        Map<String, Object> settings = new HashMap<>();
        settings.put("bootstrap.servers", broker);
        settings.put("enable.metrics.push", false);
        // A new topic is not ready at once, and the default wait for it would only lengthen the benchmark.
        settings.put("retry.backoff.ms", 5);
        // The kernel sizes the sockets' buffers.
        settings.put("send.buffer.bytes", -1);
        settings.put("receive.buffer.bytes", -1);
        return settings;
    }

    private static <T> T await(Future<T> future) {
        try {
            return future.get();
        } catch (InterruptedException | ExecutionException e) {
            throw new IllegalStateException(e);
        }
    }

    @Override
    public Pipeline appender() {
        Map<String, Object> settings = settings();
        settings.put("acks", "all");
        settings.put("enable.idempotence", true);
        settings.put("linger.ms", run.isForRate() ? 5 : 0);
        settings.put("batch.size", run.isForRate() ? 1 << 20 : 16 << 10);
        // A broker serves a connection's requests in turn, so a message would wait behind each that is in flight.
        settings.put("max.in.flight.requests.per.connection", run.isForRate() ? 5 : 1);
        settings.put("max.request.size", 8 << 20);
        KafkaProducer<byte[], byte[]> producer =
                new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
        return new Pipeline() {
            // The producer copies it before a send returns.
            private final byte[] message = new byte[run.size()];
            private Future<?> last;

            /** Waits while the producer's buffer is full. */
            @Override
            public int send(long first, int count) {
                for (int index = 0; index < count; index++) {
                    Words.put(message, 0, first + index);
                    last = producer.send(new ProducerRecord<>(partition.topic(), partition.partition(), null, message));
                }
                return count;
            }

            @Override
            public Receipt receipt() {
                Future<?> sent = last;
                return nanos -> {
                    try {
                        sent.get(nanos, TimeUnit.NANOSECONDS);
                        return true;
                    } catch (TimeoutException e) {
                        return false;
                    } catch (InterruptedException | ExecutionException e) {
                        throw new IllegalStateException(e);
                    }
                };
            }

            @Override
            public void awaitAcknowledged() {
                await(last);
            }

            @Override
            public boolean isConnected() {
                return true;
            }

            @Override
            public void close() {
                producer.close();
            }
        };
    }

    @Override
    public Receiver follower() {
        Map<String, Object> settings = settings();
        // A replay of ours verifies no checksum either.
        settings.put("check.crcs", false);
        settings.put("max.poll.records", 1000);
        settings.put("max.partition.fetch.bytes", 8 << 20);
        settings.put("fetch.min.bytes", run.isForRate() ? 512 << 10 : 1);
        // A close waits for the fetch that is under way.
        settings.put("fetch.max.wait.ms", (int) LONGEST_SLEEP.toMillis());
        // This deserializer lends the payload, where that of arrays would copy it.
        KafkaConsumer<ByteBuffer, ByteBuffer> consumer =
                new KafkaConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer());
        consumer.assign(List.of(partition));
        consumer.seek(partition, 0);
        return new Receiver() {
            @Override
            int poll() {
                ConsumerRecords<ByteBuffer, ByteBuffer> records = consumer.poll(LONGEST_SLEEP);
                for (ConsumerRecord<ByteBuffer, ByteBuffer> record : records.records(partition)) {
                    ByteBuffer payload = record.value().order(ByteOrder.nativeOrder());
                    long words = 0;
                    for (int at = payload.position() + STRIDE; at <= payload.limit() - Long.BYTES; at += STRIDE) {
                        words += payload.getLong(at);
                    }
                    check(payload.getLong(payload.position()), words);
                }
                return records.count();
            }

            @Override
            void close() {
                consumer.close();
            }
        };
    }

    @Override
    public void delete() {
        try (Admin admin = Admin.create(settings())) {
            await(admin.deleteTopics(List.of(partition.topic())).all());
        }
    }
}

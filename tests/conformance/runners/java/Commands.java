import aconn.Batch;
import aconn.Cluster;
import aconn.ClusterConfig;
import aconn.ConnectorException;
import aconn.DirectSink;
import aconn.Event;
import aconn.EventKind;
import aconn.Handle;
import aconn.Sink;
import aconn.SinkConfig;
import aconn.Source;
import aconn.SourceConfig;
import aconn.Status;
import java.lang.reflect.RecordComponent;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.time.temporal.ChronoUnit;
import java.util.ArrayList;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.OptionalLong;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Consumer;

/** One task's commands, as calls of the binding. */
final class Commands {
    private static final Map<String, Handle> HANDLES = new ConcurrentHashMap<>();
    private static final Duration FOREVER = ChronoUnit.FOREVER.getDuration();
    private static final HexFormat HEX = HexFormat.of();
    private static final String OK = "ok";

    /** The exception that the runner was told to throw. */
    static final class Thrown extends RuntimeException {
        private static final long serialVersionUID = 1;
    }

    private record Message(byte[] payload, Long value) {
        static Message of(String word) {
            String[] parts = word.split(":");
            byte[] payload = parts[0].equals("-") ? new byte[0] : HEX.parseHex(parts[0]);
            return new Message(payload, parts.length > 1 ? Long.valueOf(parts[1]) : null);
        }

        long offerTo(Sink sink) {
            return value == null ? sink.offer(payload) : sink.offerValue(payload, value);
        }

        CompletableFuture<Long> sendTo(Sink sink) {
            return value == null ? sink.send(payload) : sink.sendValue(payload, value);
        }

        Batch addTo(Batch batch) {
            return value == null ? batch.add(payload) : batch.add(payload, value);
        }
    }

    private final Consumer<String> notes;

    /** How many more events of its kind the current loop wants. */
    private int wanted;

    private boolean hasEnded;

    Commands(Consumer<String> notes) {
        this.notes = notes;
    }

    String run(String command, List<String> words) throws ReflectiveOperationException, InterruptedException {
        String name = words.get(0);
        List<String> rest = words.subList(1, words.size());
        switch (command) {
            case "source" -> HANDLES.put(name, Source.open(Configs.fill(new SourceConfig(), after(1, rest))));
            case "sink" -> HANDLES.put(name, Sink.open(Configs.fill(new SinkConfig(), after(1, rest))));
            case "cluster" -> {
                Cluster cluster = Cluster.connect(Configs.fill(new ClusterConfig(), after(2, rest)));
                HANDLES.put(name, cluster.ingress());
                HANDLES.put(rest.get(0), cluster.egress());
            }
            case "close" -> HANDLES.get(name).close();
            default -> {
                Handle handle = HANDLES.get(name);
                return handle instanceof Source source ? run(command, source, rest) : run(command, (Sink) handle, rest);
            }
        }
        return OK;
    }

    private static List<String> after(int count, List<String> words) {
        return words.subList(count, words.size());
    }

    private static Duration millis(String word) {
        return Duration.ofMillis(Long.parseLong(word));
    }

    /** A wait is false if its time ran out, or its thread is interrupted. */
    private static String waited(boolean isDone) {
        return isDone ? OK : Thread.currentThread().isInterrupted() ? "error CANCELLED" : "error TIMED_OUT";
    }

    private static String tried(long result) {
        return result >= 0 ? OK : "error " + Status.of(result);
    }

    private static String metrics(Record metrics) throws ReflectiveOperationException {
        StringBuilder answer = new StringBuilder(OK);
        for (RecordComponent field : metrics.getClass().getRecordComponents()) {
            answer.append(' ').append(field.getName()).append('=').append(field.getAccessor().invoke(metrics));
        }
        return answer.toString();
    }

    private String run(String command, Source source, List<String> words) throws ReflectiveOperationException {
        return switch (command) {
            case "metrics" -> metrics(source.metrics());
            case "read", "throw" -> {
                wanted = Integer.parseInt(words.get(1));
                yield read(source, EventKind.valueOf(words.get(0)), command.equals("throw"));
            }
            case "poll" -> waited(source.await(millis(words.get(0))) && source.poll(this::note, 1) == 1);
            case "start" -> {
                source.startComplete();
                yield OK;
            }
            case "checkpoint" -> "ok " + source.checkpointToken();
            default -> throw new IllegalArgumentException(command);
        };
    }

    private String read(Source source, EventKind kind, boolean throwsAtLast) {
        hasEnded = false;
        while (wanted > 0 && !hasEnded) {
            if (!source.await(FOREVER)) {
                return waited(false);
            }
            source.poll(event -> {
                note(event);
                hasEnded = event.kind() == EventKind.REPLAY_ENDED;
                if (event.kind() == kind && --wanted == 0 && throwsAtLast) {
                    throw new Thrown();
                }
            }, throwsAtLast ? Integer.MAX_VALUE : wanted);
        }
        return OK;
    }

    private void note(Event event) {
        int flags = (event.isReplayed() ? 1 : 0) + (event.isInvalidUtf8() ? 2 : 0) + (event.isUnclean() ? 4 : 0)
                + (event.isBatchSuspect() ? 8 : 0);
        notes.accept("event " + event.kind() + " " + (event.length() == 0 ? "-" : HEX.formatHex(event.bytes())) + " "
                + event.value() + " " + event.sessionId() + " " + event.position() + " " + event.recordingId() + " "
                + event.streamId() + " " + flags);
    }

    private String run(String command, Sink sink, List<String> words)
            throws ReflectiveOperationException, InterruptedException {
        return switch (command) {
            case "metrics" -> metrics(sink.metrics());
            case "connected" -> waited(sink.awaitConnected(millis(words.get(0))));
            case "offer" -> {
                words.forEach(word -> Message.of(word).offerTo(sink));
                yield OK;
            }
            case "text" -> tried(sink.offer(new String(Message.of(words.get(0)).payload, StandardCharsets.UTF_8)));
            case "try" -> tried(sink.tryOffer(Message.of(words.get(0)).payload));
            case "batch" -> batch(sink, words.stream().map(Message::of).toList());
            case "claim", "abort" -> claim(sink, Message.of(words.get(0)).payload, command.equals("abort"));
            case "flush" -> waited(sink.flush(millis(words.get(0))));
            case "receipt" -> {
                Message.of(words.get(0)).offerTo(sink);
                yield "ok " + sink.ownReceipt();
            }
            case "await" -> waited(sink.awaitReceipt(Long.parseLong(words.get(0)), millis(words.get(1))));
            case "send" -> send(sink, words);
            case "resume" -> {
                OptionalLong value = sink.resumeValue();
                yield "ok " + (value.isPresent() ? value.getAsLong() : "none");
            }
            default -> throw new IllegalArgumentException(command);
        };
    }

    private String batch(Sink sink, List<Message> messages) {
        int bytes = messages.stream().mapToInt(message -> message.payload.length).sum();
        Batch batch = new Batch(Math.max(messages.size(), 1), bytes);
        messages.forEach(message -> message.addTo(batch));
        int accepted = 0;
        try {
            while (!batch.isEmpty()) {
                int result = sink.tryOffer(batch);
                if (result < 0) {
                    LockSupport.parkNanos(1_000_000);
                }
                accepted += Math.max(result, 0);
            }
            return OK;
        } finally {
            notes.accept("accepted " + accepted);
        }
    }

    private static String claim(Sink sink, byte[] payload, boolean aborts) {
        return tried(new DirectSink(sink).tryWrite(payload.length, message -> {
            message.putBytes(0, payload);
            if (aborts) {
                throw new Thrown();
            }
        }));
    }

    private String send(Sink sink, List<String> words) throws InterruptedException {
        CountDownLatch open = new CountDownLatch(words.size());
        List<CompletableFuture<Long>> sends = new ArrayList<>();
        AtomicBoolean isWanted = new AtomicBoolean(true);
        for (String word : words) {
            String note = "outcome " + sends.size() + " ";
            CompletableFuture<Long> send = start(sink, Message.of(word));
            sends.add(send);
            send.whenComplete((position, failure) -> {
                synchronized (isWanted) {
                    if (isWanted.get()) {
                        notes.accept(note + (failure == null ? "OK" : statusOf(failure)));
                    }
                }
                open.countDown();
            });
        }
        notes.accept("started");
        try {
            open.await();
            return OK;
        } finally {
            synchronized (isWanted) {
                isWanted.set(false);
            }
            sends.forEach(send -> send.cancel(true));
        }
    }

    private static CompletableFuture<Long> start(Sink sink, Message message) {
        try {
            return message.sendTo(sink);
        } catch (IllegalStateException closed) {
            return CompletableFuture.failedFuture(closed);
        }
    }

    static String statusOf(Throwable failure) {
        if (failure instanceof ConnectorException e) {
            // An offer that is interrupted gives up, with the status that it was waiting on.
            return e.isRetryable() && Thread.currentThread().isInterrupted() ? "CANCELLED" : e.status().name();
        } else if (failure instanceof IllegalStateException && "the handle is closed".equals(failure.getMessage())) {
            return "CLOSED";
        }
        return failure instanceof Thrown ? "THROWN" : failure instanceof InterruptedException ? "CANCELLED" : "BUG";
    }
}

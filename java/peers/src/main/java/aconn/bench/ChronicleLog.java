package aconn.bench;

import java.nio.file.Path;
import net.openhft.chronicle.bytes.Bytes;
import net.openhft.chronicle.core.io.IOTools;
import net.openhft.chronicle.queue.ChronicleQueue;
import net.openhft.chronicle.queue.ExcerptAppender;
import net.openhft.chronicle.queue.ExcerptTailer;
import net.openhft.chronicle.wire.DocumentContext;

/** A Chronicle Queue of plain bytes. A message is in its mapped file once it is written, and is never synced. */
final class ChronicleLog implements Log {
    private final Path directory;
    private final Run run;
    private final ChronicleQueue queue;

    ChronicleLog(String parent, Run run) {
        this.run = run;
        directory = Path.of(parent, "stream-" + run.streamId());
        queue = ChronicleQueue.singleBuilder(directory).build();
    }

    @Override
    public Appender appender() {
        ExcerptAppender appender = queue.createAppender();
        Bytes<?> message = Bytes.allocateDirect(run.size()).writeSkip(run.size());
        // Each is opened on one thread and used on another.
        appender.singleThreadedCheckDisabled(true);
        message.singleThreadedCheckDisabled(true);
        return new Appender() {
            @Override
            public int send(long first, int count) {
                for (int index = 0; index < count; index++) {
                    message.writeLong(0, first + index);
                    appender.writeBytes(message);
                }
                return count;
            }

            @Override
            public void awaitAcknowledged() {}

            @Override
            public boolean isConnected() {
                return true;
            }

            @Override
            public void close() {
                appender.close();
                message.releaseLast();
            }
        };
    }

    @Override
    public Receiver follower() {
        ExcerptTailer tailer = queue.createTailer();
        tailer.singleThreadedCheckDisabled(true);
        return new Receiver() {
            @Override
            int poll() {
                int count = 0;
                while (count < Run.FRAGMENT_LIMIT && readOne()) {
                    count++;
                }
                return count;
            }

            private boolean readOne() {
                try (DocumentContext document = tailer.readingDocument()) {
                    if (!document.isPresent()) {
                        return false;
                    }
                    Bytes<?> payload = document.wire().bytes();
                    long start = payload.readPosition();
                    long words = 0;
                    for (long at = start + STRIDE; at <= payload.readLimit() - Long.BYTES; at += STRIDE) {
                        words += payload.readLong(at);
                    }
                    check(payload.readLong(start), words);
                    return true;
                }
            }

            @Override
            void close() {
                tailer.close();
            }
        };
    }

    @Override
    public void delete() {
        queue.close();
        IOTools.deleteDirWithFiles(directory.toFile());
    }
}

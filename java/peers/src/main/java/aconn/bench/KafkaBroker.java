package aconn.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import kafka.Kafka;
import kafka.tools.StorageTool;
import org.apache.kafka.common.Uuid;

/** {@code KafkaBroker DIRECTORY PORT} runs a broker on loopback, which is its own controller on the next port. */
public final class KafkaBroker {
    private static final String SETTINGS = """
            process.roles=broker,controller
            node.id=1
            log.dirs=%1$s
            listeners=PLAINTEXT://127.0.0.1:%2$s,CONTROLLER://127.0.0.1:%3$s
            controller.listener.names=CONTROLLER
            controller.quorum.voters=1@127.0.0.1:%3$s
            num.network.threads=2
            num.io.threads=2
            socket.send.buffer.bytes=-1
            socket.receive.buffer.bytes=-1
            message.max.bytes=8388608
            log.segment.delete.delay.ms=0
            log.initial.task.delay.ms=0
            """;

    private KafkaBroker() {}

    public static void main(String[] arguments) throws IOException {
        Path directory = Path.of(arguments[0]);
        int port = Integer.parseInt(arguments[1]);
        Path file = directory.resolve("server.properties");
        Files.writeString(file, SETTINGS.formatted(directory.resolve("logs"), port, port + 1));
        String[] format = {"format", "--cluster-id=" + Uuid.randomUuid(), "--config", file.toString()};
        if (StorageTool.execute(format, System.out) != 0) {
            throw new IllegalStateException("cannot format " + directory);
        }
        Kafka.main(new String[] {file.toString()});
    }
}

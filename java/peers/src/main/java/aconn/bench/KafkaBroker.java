package aconn.bench;

import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import kafka.Kafka;
import kafka.tools.StorageTool;
import org.apache.kafka.common.Uuid;

/**
 * {@code KafkaBroker DIRECTORY INDEX PORT...} runs one of the brokers that have those ports on loopback. The first is
 * also their controller, on the port after its own.
 */
public final class KafkaBroker {
    private static final String SETTINGS = """
            process.roles=%4$s
            node.id=%5$s
            log.dirs=%1$s
            listeners=PLAINTEXT://127.0.0.1:%2$s%6$s
            listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
            controller.listener.names=CONTROLLER
            controller.quorum.voters=0@127.0.0.1:%3$s
            num.network.threads=2
            num.io.threads=2
            socket.send.buffer.bytes=-1
            socket.receive.buffer.bytes=-1
            replica.socket.receive.buffer.bytes=-1
            replica.fetch.max.bytes=8388608
            message.max.bytes=8388608
            log.segment.delete.delay.ms=0
            log.initial.task.delay.ms=0
            """;

    private KafkaBroker() {}

    public static void main(String[] arguments) throws IOException {
        Path directory = Path.of(arguments[0]);
        int index = Integer.parseInt(arguments[1]);
        int controllerPort = Integer.parseInt(arguments[2]) + 1;
        String roles = index == 0 ? "broker,controller" : "broker";
        String controller = index == 0 ? ",CONTROLLER://127.0.0.1:" + controllerPort : "";
        Files.createDirectories(directory);
        Path file = directory.resolve("server.properties");
        Files.writeString(file, SETTINGS.formatted(
                directory.resolve("logs"), arguments[2 + index], controllerPort, roles, index, controller));
        String[] format = {"format", "--cluster-id=" + new Uuid(1, 1), "--config", file.toString()};
        if (StorageTool.execute(format, System.out) != 0) {
            throw new IllegalStateException("cannot format " + directory);
        }
        Kafka.main(new String[] {file.toString()});
    }
}

import static java.nio.charset.StandardCharsets.UTF_8;

import aconn.EventKind;
import aconn.Status;
import aconn.mongoose.AeronEvent;
import aconn.mongoose.AeronMessage;
import java.lang.reflect.RecordComponent;
import java.time.Duration;
import java.util.EnumSet;
import java.util.HexFormat;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.function.Consumer;

/** Turns each command into calls of the plugin's public API. */
final class Commands {
    private static final HexFormat HEX = HexFormat.of();

    /** An interrupt ends a wait with whichever of these it was waiting on. */
    private static final Set<Status> TRY_AGAIN = EnumSet.range(Status.NOT_CONNECTED, Status.NOT_RECORDING);

    private final Map<String, Server> feeds = new ConcurrentHashMap<>();
    private final Map<String, Server> sinks = new ConcurrentHashMap<>();

    /** The words of the answer that follow {@code ok}. */
    String run(List<String> words, Consumer<String> notes) throws Exception {
        String verb = words.get(0);
        String handle = words.get(1);
        List<String> rest = words.subList(2, words.size());
        if (List.of("source", "sink", "cluster").contains(verb)) {
            open(verb, handle, rest);
            return "";
        }
        return feeds.containsKey(handle) ? onFeed(feeds.get(handle), verb, rest, notes) : onSink(sinks.get(handle), verb, rest);
    }

    private void open(String kind, String handle, List<String> rest) throws Failure {
        if (kind.equals("cluster")) {
            Server server = new Server(kind, rest.subList(1, rest.size()));
            sinks.put(handle, server);
            feeds.put(rest.getFirst(), server);
        } else {
            (kind.equals("source") ? feeds : sinks).put(handle, new Server(kind, rest));
        }
    }

    private static String onFeed(Server server, String verb, List<String> rest, Consumer<String> notes) throws Exception {
        switch (verb) {
            case "close" -> server.closeFeed();
            case "read", "throw" ->
                read(server, EventKind.valueOf(rest.get(0)), Integer.parseInt(rest.get(1)), verb.equals("throw"), notes);
            case "poll" -> {
                notes.accept(describe(server.inbox.next(server.feed, Long.parseLong(rest.getFirst()))));
                server.inbox.finish(false);
            }
            case "checkpoint" -> {
                return Objects.requireNonNullElse(server.inbox.token(), server.feed.startingToken());
            }
            case "metrics" -> {
                return describeMetrics(server.feed.metrics());
            }
            default -> throw new UnsupportedOperationException(verb);
        }
        return "";
    }

    private static void read(Server server, EventKind kind, int count, boolean mustThrow, Consumer<String> notes)
            throws Failure, InterruptedException {
        int left = count;
        AeronEvent event;
        do {
            event = server.inbox.next(server.feed, Long.MAX_VALUE);
            notes.accept(describe(event));
            left -= event.kind() == kind ? 1 : 0;
            server.inbox.finish(mustThrow && left == 0);
        } while (left > 0 && event.kind() != EventKind.REPLAY_ENDED);
        if (mustThrow && left == 0) {
            throw new Failure("THROWN", "");
        }
    }

    private static String onSink(Server server, String verb, List<String> rest) throws Exception {
        switch (verb) {
            case "close" -> server.closeSink();
            case "offer" -> {
                for (String message : rest) {
                    check(server, server.sink.offer(parse(message)));
                }
            }
            case "text" -> check(server, server.sink.offer(new String(payloadOf(rest.getFirst()), UTF_8)));
            case "connected" -> check(server, server.sink.connectionStatus(millis(rest.getFirst())));
            case "flush" -> check(server, server.sink.flushStatus(millis(rest.getFirst())));
            case "await" -> check(server, server.sink.receiptStatus(Long.parseLong(rest.get(0)), millis(rest.get(1))));
            case "receipt" -> {
                check(server, server.sink.offer(parse(rest.getFirst())));
                return Long.toString(server.sink.receipt());
            }
            case "resume" -> {
                OptionalLong value = server.sink.resumeValue();
                return value.isPresent() ? Long.toString(value.getAsLong()) : "none";
            }
            case "metrics" -> {
                return describeMetrics(server.sink.metrics());
            }
            default -> throw new UnsupportedOperationException(verb);
        }
        return "";
    }

    private static void check(Server server, Status status) throws Failure, InterruptedException {
        if (TRY_AGAIN.contains(status) && Thread.interrupted()) {
            throw new InterruptedException();
        } else if (status != Status.OK) {
            boolean isClosed = status == Status.INVALID_STATE && server.isSinkClosed();
            throw new Failure(isClosed ? "CLOSED" : status, server.sink.getLastError());
        }
    }

    private static Duration millis(String word) {
        return Duration.ofMillis(Long.parseLong(word));
    }

    private static byte[] payloadOf(String word) {
        return word.equals("-") ? new byte[0] : HEX.parseHex(word);
    }

    private static Object parse(String message) {
        String[] parts = message.split(":");
        return parts.length == 1 ? payloadOf(parts[0]) : new AeronMessage(payloadOf(parts[0]), Long.parseLong(parts[1]));
    }

    private static String describe(AeronEvent event) {
        byte[] payload = event.payload() instanceof String text ? text.getBytes(UTF_8) : (byte[]) event.payload();
        int flags = (event.isReplayed() ? 1 : 0) + (event.isInvalidUtf8() ? 2 : 0) + (event.isUnclean() ? 4 : 0)
                + (event.isBatchSuspect() ? 8 : 0);
        return "event %s %s %d %d %d %d %d %d".formatted(
                event.kind(), payload == null || payload.length == 0 ? "-" : HEX.formatHex(payload), event.value(),
                event.sessionId(), event.position(), event.checkpoint() == null ? -1 : event.checkpoint().recordingId(),
                event.streamId(), flags);
    }

    private static String describeMetrics(Record metrics) throws ReflectiveOperationException {
        StringBuilder words = new StringBuilder();
        for (RecordComponent metric : metrics.getClass().getRecordComponents()) {
            words.append(' ').append(metric.getName()).append('=').append(metric.getAccessor().invoke(metrics));
        }
        return words.substring(1);
    }
}

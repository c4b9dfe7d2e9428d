package aconn.bench;

/** One line of the worker's input. */
record Run(String subject, String kind, int size, long millis, int streamId, String channel, long paceNanos) {
    static final int FRAGMENT_LIMIT = 256;
    static final int BATCH = 64;

    static Run parse(String line) {
        String[] words = line.trim().split("\\s+");
        if (words.length != 8 || Integer.parseInt(words[2]) < Long.BYTES) {
            throw new IllegalArgumentException(
                    "expected SUBJECT KIND SIZE MILLIS STREAM_ID CHANNEL SESSIONS PACE, with SIZE >= 8: " + line);
        }
        return new Run(
                words[0], words[1], Integer.parseInt(words[2]), Long.parseLong(words[3]),
                Integer.parseInt(words[4]), words[5], Long.parseLong(words[7]));
    }

    Run lasting(long otherMillis) {
        return new Run(subject, kind, size, otherMillis, streamId, channel, paceNanos);
    }

    /** Single messages to a reader with no pace, on the next stream. */
    Run asWarmUp(String otherSubject, long otherMillis) {
        return new Run(otherSubject, "delivery", size, otherMillis, streamId + 1, channel, 0);
    }

    boolean isForRate() {
        return kind.equals("throughput") || kind.equals("backlog");
    }

    boolean isUdp() {
        return channel.contains("udp");
    }
}

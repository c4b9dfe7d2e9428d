package aconn.bench;

/** One ordered stream that is kept in files: a recording, a topic of one partition, or a queue. */
interface Log {
    interface Appender extends Sender {
        /** Sleeps until the log has all that was sent, and fails if it will not. */
        void awaitAcknowledged();
    }

    /** It comes before a {@link #follower}. */
    Appender appender();

    /** Reads each message once the log has it. It comes before the first send. */
    Receiver follower();

    /** Reads what a closed appender has left. */
    default Receiver backlog() {
        return follower();
    }

    /** Frees the disk, where a client can. */
    default void delete() {}
}

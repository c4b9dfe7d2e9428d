package aconn.bench;

/** One ordered stream that a majority of three servers keeps. */
interface ReplicatedLog extends Log {
    interface Receipt {
        /** Waits for up to that long, and says whether the message has been acknowledged. */
        boolean await(long nanos);
    }

    /** An appender that can have many messages under way, and tell of each. */
    interface Pipeline extends Appender {
        /** Of the last message that was sent. */
        Receipt receipt();
    }

    @Override
    Pipeline appender();
}

package aconn.bench;

/** Checks each message's sequence number, and reads a word from every cache line of its payload. */
abstract class Receiver {
    static final int STRIDE = 64;

    /** Keeps the counters off any cache line that the sender writes. */
    long pad0, pad1, pad2, pad3, pad4, pad5, pad6, pad7;

    long received;
    long outOfSequence;
    long expected;
    long checksum;

    /** Returns 0 if there was nothing to read. */
    abstract int poll();

    abstract void close();

    final void check(long sequence, long otherWords) {
        if (sequence != expected) {
            outOfSequence++;
        }
        expected = sequence + 1;
        checksum += otherWords;
        received++;
    }
}

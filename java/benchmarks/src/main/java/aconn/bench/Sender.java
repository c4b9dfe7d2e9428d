package aconn.bench;

/** Sends messages that begin with their sequence number. */
interface Sender {
    /** Sends up to {@code count}, numbered from {@code first}, without waiting. Returns how many. */
    int send(long first, int count);

    boolean isConnected();

    void close();
}

package aconn;

/** The embedded driver's settings. The profile supplies those left out. */
public final class DriverConfig extends Settings<DriverConfig> {
    /** Starts with every key at its default. */
    public DriverConfig() {}

    // The rest is generated from the schemas: cargo xtask

    /** How long a client may be silent before the driver drops it. */
    public DriverConfig clientLivenessMillis(long value) {
        return set("clientLivenessMillis", value);
    }

    /** The CPU for the driver's conductor. With SHARED, that is its only thread. */
    public DriverConfig conductorCpu(int value) {
        return set("conductorCpu", value);
    }

    /** A group, by name or number, whose members may use the driver too. By default only its own user can. */
    public DriverConfig group(String value) {
        return set("group", value);
    }

    /** What the driver's threads do when there is no work: BACKOFF, SLEEP, YIELD or SPIN. */
    public enum IdleStrategy { BACKOFF, SLEEP, YIELD, SPIN }

    /** What the driver's threads do when there is no work: BACKOFF, SLEEP, YIELD or SPIN. */
    public DriverConfig idleStrategy(IdleStrategy value) {
        return set("idleStrategy", value);
    }

    /** How long a UDP sender may be silent before its session ends. */
    public DriverConfig imageLivenessMillis(long value) {
        return set("imageLivenessMillis", value);
    }

    /** The longest IPC frame, a multiple of 32. */
    public DriverConfig ipcMtuLength(int value) {
        return set("ipcMtuLength", value);
    }

    /** An IPC stream's term length, a power of two. A stream takes three terms of shared memory. */
    public DriverConfig ipcTermBufferLength(int value) {
        return set("ipcTermBufferLength", value);
    }

    /** How long a closed UDP publication stays to answer retransmit requests. */
    public DriverConfig lingerMillis(long value) {
        return set("lingerMillis", value);
    }

    /** Room for counters, at 640 bytes each. By default 49152, or as few as 8192 on a small file system. */
    public DriverConfig maxCounters(int value) {
        return set("maxCounters", value);
    }

    /** Datagrams sent or received in one system call. */
    public DriverConfig messagesPerSend(int value) {
        return set("messagesPerSend", value);
    }

    /** The longest UDP datagram, a multiple of 32. */
    public DriverConfig mtuLength(int value) {
        return set("mtuLength", value);
    }

    /** The defaults for the other settings: COMPACT, LATENCY or THROUGHPUT. */
    public enum Profile { COMPACT, LATENCY, THROUGHPUT }

    /** The defaults for the other settings: COMPACT, LATENCY or THROUGHPUT. */
    public DriverConfig profile(Profile value) {
        return set("profile", value);
    }

    /** The CPU for the driver's receiver. Needs DEDICATED. */
    public DriverConfig receiverCpu(int value) {
        return set("receiverCpu", value);
    }

    /** How far a UDP sender may run ahead of this receiver. At most {@code socketBufferLength}. */
    public DriverConfig receiverWindowLength(int value) {
        return set("receiverWindowLength", value);
    }

    /** The CPU for the driver's sender. With SHARED_NETWORK, that thread also receives. */
    public DriverConfig senderCpu(int value) {
        return set("senderCpu", value);
    }

    /** The sockets' receive buffer. */
    public DriverConfig socketBufferLength(int value) {
        return set("socketBufferLength", value);
    }

    /** A UDP stream's term length, a power of two. Each end takes three terms of shared memory. */
    public DriverConfig termBufferLength(int value) {
        return set("termBufferLength", value);
    }

    /** One driver thread (SHARED), two (SHARED_NETWORK) or three (DEDICATED). */
    public enum ThreadingMode { SHARED, SHARED_NETWORK, DEDICATED }

    /** One driver thread (SHARED), two (SHARED_NETWORK) or three (DEDICATED). */
    public DriverConfig threadingMode(ThreadingMode value) {
        return set("threadingMode", value);
    }

    /** Receive each run of datagrams from the kernel as one ({@code UDP_GRO}). */
    public DriverConfig udpCoalescing(boolean value) {
        return set("udpCoalescing", value);
    }

    /** Send each run of equally long datagrams through the kernel as one ({@code UDP_SEGMENT}). */
    public DriverConfig udpSegmentation(boolean value) {
        return set("udpSegmentation", value);
    }

    /** Zeroes every IPC log behind its readers, as Aeron does. It is slower: an exclusive sink's log needs no zeroing. */
    public DriverConfig zeroIpcLogs(boolean value) {
        return set("zeroIpcLogs", value);
    }
}

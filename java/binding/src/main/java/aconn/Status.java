package aconn;

/** The library's results. */
public enum Status {
    /** Success. Any result of 0 or more is one. */
    OK(0),
    /** Try again: the sink has no subscriber. */
    NOT_CONNECTED(-1),
    /** Try again: a subscriber or the network is behind. */
    BACK_PRESSURED(-2),
    /** Try again: the library is rebuilding its connection or publication. */
    RECONNECTING(-3),
    /** Try again: the timeout passed. */
    TIMED_OUT(-4),
    /** Try again: the sink has {@code record} on, and the Archive is not recording it. */
    NOT_RECORDING(-5),
    /** The call failed: a NULL pointer or a value out of range. */
    INVALID_ARGUMENT(-100),
    /** The call failed: the configuration is wrong. */
    INVALID_CONFIG(-101),
    /** The call failed: the message is longer than the sink allows. */
    TOO_LARGE(-102),
    /** The call failed: it is out of turn, or the handle came through fork(). */
    INVALID_STATE(-103),
    /** The call failed: this build has no Archive support. */
    UNSUPPORTED(-104),
    /** The call failed: accepted messages may not have been delivered. */
    DATA_LOST(-105),
    /** The call failed: the media driver refused a request, or could not start. */
    DRIVER_REFUSED(-106),
    /** The call failed: the receipt is so old that its message's fate is forgotten. */
    EXPIRED(-107),
    /** Finished: the media driver is missing or dead. */
    DRIVER_LOST(-200),
    /** Finished: the publication reached the largest position that its term length allows. */
    MAX_POSITION(-201),
    /** Finished: the Archive is unreachable, refused a request, or could not complete a replay. */
    ARCHIVE_FAILED(-202),
    /** Finished: the Archive has no such recording. */
    NO_RECORDING(-203),
    /** Finished: several publishers are being recorded, and a checkpoint can follow only one. */
    AMBIGUOUS_RECORDING(-204),
    /** Finished: the checkpoint is not a message boundary of its recording. */
    BAD_CHECKPOINT(-205),
    /** Finished: a bug in the library was contained. */
    PANIC(-206),
    /** Finished: a newer sink has taken over this sink's {@code producerId}. */
    FENCED(-207),
    /** Finished: a message of this {@code producerId} was accepted and is not recorded, or its last was removed. */
    SEQUENCE_LOST(-208),
    /** Finished: the cluster is unreachable, refused the session, or has ended it. */
    CLUSTER_FAILED(-209),
    /** What {@link #of} gives for a number that is no status. The library never returns it. */
    UNKNOWN(Integer.MIN_VALUE);

    /** Codes above this one mean success or "try again". */
    static final int FIRST_FAILURE = -100;

    /** From this code down, the handle is finished. */
    static final int FIRST_FINAL = -200;

    private static final Status[] ALL = values();

    private final int code;

    Status(int code) {
        this.code = code;
    }

    /** The status that an offer's result stands for. */
    public static Status of(long result) {
        for (Status status : ALL) {
            if (status.code == Math.min(result, 0)) {
                return status;
            }
        }
        return UNKNOWN;
    }

    /** The number in the C API. */
    public int code() {
        return code;
    }
}

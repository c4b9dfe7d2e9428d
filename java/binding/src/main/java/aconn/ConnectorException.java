package aconn;

/** A failure that the library reported, with its words for the cause. */
public final class ConnectorException extends RuntimeException {
    private static final long serialVersionUID = 1;

    private final int code;

    ConnectorException(long code, String cause) {
        super(Status.of(code) + ": " + cause);
        this.code = (int) code;
    }

    /** What went wrong. */
    public Status status() {
        return Status.of(code);
    }

    /** Whether the same call may succeed later. */
    public boolean isRetryable() {
        return code > Status.FIRST_FAILURE;
    }

    /** Whether the handle is finished, and can only be closed. */
    public boolean isFinal() {
        return code <= Status.FIRST_FINAL;
    }
}

package aconn;

/** For what a method handle or another thread threw. */
final class Unchecked {
    private Unchecked() {}

    /** Throws it as it is, without having to declare it. */
    @SuppressWarnings("unchecked")
    static <T extends Throwable> RuntimeException rethrow(Throwable thrown) throws T {
        throw (T) thrown;
    }
}

package io.aeron.archive;

/** Why the Archive did not start or has stopped, and the tool's exit code for that. */
final class AconnFailure extends RuntimeException {
    private static final long serialVersionUID = 1;

    static final int FAILED = 1;
    static final int USAGE = 2;
    static final int UNREACHABLE = 4;

    final int exitCode;

    AconnFailure(int exitCode, String reason) {
        super(reason);
        this.exitCode = exitCode;
    }

    /** The words of the error that lies behind this one. */
    static String words(Throwable error) {
        Throwable root = error;
        while (root.getCause() != null) {
            root = root.getCause();
        }
        boolean speaksForItself = root instanceof Exception && !(root instanceof ReflectiveOperationException);
        return speaksForItself && root.getMessage() != null ? root.getMessage() : root.toString();
    }

    /** One line on standard error, as the tool writes them. */
    static void say(String text) {
        System.err.println("aconn: " + text.replaceAll("\\p{Cntrl}+", " "));
    }
}

import aconn.Status;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A command's answer, other than {@code ok}. */
final class Failure extends Exception {
    private static final long serialVersionUID = 1;
    private static final Pattern STATUS = Pattern.compile("ConnectorException: ([A-Z_]+): ");

    Failure(Object status, String text) {
        super(status + " " + text.replace('\n', ' '));
    }

    /** From {@code getLastError()}, which names the library's status. */
    static Failure of(String lastError) {
        Matcher named = STATUS.matcher(lastError);
        return new Failure(named.find() ? Status.valueOf(named.group(1)) : "BUG", lastError);
    }
}

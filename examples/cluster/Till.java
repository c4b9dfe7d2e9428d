import io.aeron.cluster.service.ClientSession;
import io.aeron.logbuffer.Header;
import java.util.HashMap;
import java.util.Map;
import org.agrona.DirectBuffer;

/**
 * Adds up payments, each exactly once. A request is "CLIENT NUMBER AMOUNT", and the reply is "NUMBER TOTAL": the
 * client's last payment that was applied, and the sum of all of them.
 */
public final class Till extends Service {
    private record Account(long lastNumber, long total) {}

    /** By the client's own name, which outlasts its sessions. */
    private final Map<String, Account> accounts = new HashMap<>();

    @Override
    public void onSessionMessage(
            ClientSession session, long timestamp, DirectBuffer buffer, int offset, int length, Header header) {
        String request = buffer.getStringWithoutLengthUtf8(offset, length);
        if (!request.matches("\\S+ \\d{1,18} \\d{1,9}")) {
            reply(session, "expected CLIENT NUMBER AMOUNT");
            return;
        }
        String[] words = request.split(" ");
        Account account = accounts.getOrDefault(words[0], new Account(0, 0));
        // A lower number is a repeat. A higher one follows a request that was lost, and comes again after that.
        if (Long.parseLong(words[1]) == account.lastNumber + 1) {
            account = new Account(account.lastNumber + 1, account.total + Long.parseLong(words[2]));
            accounts.put(words[0], account);
        }
        reply(session, account.lastNumber + " " + account.total);
    }
}

import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.logbuffer.Header;
import io.aeron.security.Authenticator;
import io.aeron.security.AuthenticatorSupplier;
import io.aeron.security.AuthorisationService;
import io.aeron.security.AuthorisationServiceSupplier;
import io.aeron.security.SessionProxy;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.locks.LockSupport;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** Sends each message back, unless it begins with "#do ". */
public final class Echo extends Service {
    private final Map<Long, Long> echoed = new HashMap<>();
    private final Map<Long, CloseReason> closed = new HashMap<>();
    private long delayNanos;

    @Override
    public void onSessionMessage(
            ClientSession session, long timestamp, DirectBuffer buffer, int offset, int length, Header header) {
        if (length < 4 || buffer.getInt(offset) != 0x206F6423) {
            LockSupport.parkNanos(delayNanos);
            echoed.merge(session.id(), 1L, Long::sum);
            reply(session, buffer, offset, length);
            return;
        }
        String[] words = buffer.getStringWithoutLengthAscii(offset, length).split(" ");
        long number = words.length > 2 ? Long.parseLong(words[2]) : 0;
        switch (words[1]) {
            case "close" -> session.close();
            case "delay" -> delayNanos = number * 1_000_000;
            case "describe" -> reply(session, closed.get(number) + " " + echoed.getOrDefault(number, 0L));
            case "flood" -> {
                UnsafeBuffer message = new UnsafeBuffer(new byte[Integer.parseInt(words[3])]);
                for (long index = 0; index < number; index++) {
                    message.putLong(0, index);
                    reply(session, message, 0, message.capacity());
                }
                echoed.merge(session.id(), number, Long::sum);
            }
            default -> throw new IllegalArgumentException(words[1]);
        }
    }

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason) {
        closed.put(session.id(), reason);
    }

    /** Authorises every request. */
    public static final class Anything implements AuthorisationServiceSupplier {
        @Override
        public AuthorisationService get() {
            return AuthorisationService.ALLOW_ALL;
        }
    }

    /** Lets in "open:sesame", and "ask:me" if it answers a challenge with "answer:42". */
    public static class Door implements Authenticator, AuthenticatorSupplier {
        private final Map<Long, String> said = new HashMap<>();

        @Override
        public Authenticator get() {
            return this;
        }

        @Override
        public void onConnectRequest(long sessionId, byte[] credentials, long now) {
            said.put(sessionId, new String(credentials, StandardCharsets.UTF_8));
        }

        @Override
        public void onChallengeResponse(long sessionId, byte[] credentials, long now) {
            said.merge(sessionId, new String(credentials, StandardCharsets.UTF_8), (first, then) -> first + " " + then);
        }

        @Override
        public void onConnectedSession(SessionProxy session, long now) {
            switch (said.get(session.sessionId())) {
                case "open:sesame" -> session.authenticate(new byte[0]);
                case "ask:me" -> session.challenge(new byte[] {'?'});
                default -> session.reject();
            }
        }

        @Override
        public void onChallengedSession(SessionProxy session, long now) {
            switch (said.get(session.sessionId())) {
                case "ask:me" -> {}
                case "ask:me answer:42" -> session.authenticate(new byte[0]);
                default -> session.reject();
            }
        }
    }

    /** A Door for the Archive, which also lets in the member's own clients, as they have no credentials. */
    public static final class ArchiveDoor extends Door {
        @Override
        public void onConnectRequest(long sessionId, byte[] credentials, long now) {
            byte[] good = "open:sesame".getBytes(StandardCharsets.UTF_8);
            super.onConnectRequest(sessionId, credentials.length == 0 ? good : credentials, now);
        }
    }
}

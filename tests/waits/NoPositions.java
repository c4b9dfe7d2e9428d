import io.aeron.archive.codecs.RecordingPositionRequestDecoder;
import io.aeron.security.AuthorisationService;
import io.aeron.security.AuthorisationServiceSupplier;

/** Makes an Archive refuse to say how far a recording has come. */
public final class NoPositions implements AuthorisationServiceSupplier {
    @Override
    public AuthorisationService get() {
        return (protocolId, actionId, type, principal) -> actionId != RecordingPositionRequestDecoder.TEMPLATE_ID;
    }
}

import io.aeron.ExclusivePublication;
import io.aeron.Image;
import io.aeron.Publication;
import io.aeron.cluster.codecs.CloseReason;
import io.aeron.cluster.service.ClientSession;
import io.aeron.cluster.service.Cluster;
import io.aeron.cluster.service.ClusteredService;
import java.nio.charset.StandardCharsets;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** A service that only answers messages. It takes no snapshots, so a member that restarts replays the whole log. */
public abstract class Service implements ClusteredService {
    protected Cluster cluster;

    /** Waits out back pressure, which holds up the whole service. */
    protected final void reply(ClientSession session, DirectBuffer buffer, int offset, int length) {
        long result;
        while ((result = session.offer(buffer, offset, length)) == Publication.BACK_PRESSURED
                || result == Publication.ADMIN_ACTION) {
            cluster.idleStrategy().idle();
        }
    }

    protected final void reply(ClientSession session, String text) {
        byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
        reply(session, new UnsafeBuffer(bytes), 0, bytes.length);
    }

    @Override
    public void onStart(Cluster cluster, Image snapshot) {
        this.cluster = cluster;
    }

    @Override
    public void onRoleChange(Cluster.Role role) {
        System.out.println("member " + cluster.memberId() + " is " + role);
    }

    @Override
    public void onSessionOpen(ClientSession session, long timestamp) {}

    @Override
    public void onSessionClose(ClientSession session, long timestamp, CloseReason reason) {}

    @Override
    public void onTimerEvent(long correlationId, long timestamp) {}

    @Override
    public void onTakeSnapshot(ExclusivePublication snapshot) {
        throw new UnsupportedOperationException("this service keeps no snapshots");
    }

    @Override
    public void onTerminate(Cluster cluster) {}
}

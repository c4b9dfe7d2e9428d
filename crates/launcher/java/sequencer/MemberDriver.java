package io.aeron.archive;

import io.aeron.Aeron;
import io.aeron.CommonContext;
import io.aeron.RethrowingErrorHandler;
import io.aeron.driver.DriverConductor;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.Receiver;
import io.aeron.driver.Sender;
import io.aeron.driver.ThreadingMode;
import java.io.File;
import java.io.IOException;
import java.util.stream.Stream;
import org.agrona.ErrorHandler;
import org.agrona.concurrent.Agent;
import org.agrona.concurrent.AgentInvoker;
import org.agrona.concurrent.CompositeAgent;
import org.agrona.concurrent.IdleStrategy;
import org.agrona.concurrent.NoOpLock;

/** A member's media driver, which has no thread of its own: the loop's thread runs it, also while it waits for it. */
final class MemberDriver {
    /** A packet of at least this length is likely to have more behind it. */
    private static final int LONG_PACKET = 1024;
    /** The most packets in a row that the sender, or the receiver, handles before the consensus module's next turn. */
    private static final int LONGEST_BURST = 48;

    final MediaDriver.Context context = new MediaDriver.Context().threadingMode(ThreadingMode.INVOKER);
    final MemberSleep sleep;
    final MemberMemory memory;
    /** For a client on the loop's thread that waits for the driver or the Archive. */
    final IdleStrategy waiting = new MemberIdle(() -> await(0));

    private final MediaDriver driver;
    private final AgentInvoker agents;
    private final Agent sender;
    private final Agent receiver;
    private final MemberArchive archive;
    private final ErrorHandler errors;

    MemberDriver(MemberArchive archive, ErrorHandler errors) throws IOException {
        this.archive = archive;
        this.errors = errors;
        var directory = new AconnLauncher.KeptDirectory(new File(context.aeronDirectoryName()).getCanonicalPath());
        AconnFields.set(CommonContext.class, context, "aeronDirectory", directory);
        driver = MediaDriver.launch(context.errorHandler(errors));
        directory.isKept = false;
        agents = driver.sharedAgentInvoker();
        Agent[] all = (Agent[]) AconnFields.get(CompositeAgent.class, agents.agent(), "agents");
        sender = find(Sender.class, all);
        receiver = find(Receiver.class, all);
        DriverConductor conductor = find(DriverConductor.class, all);
        sleep = new MemberSleep(context, conductor);
        memory = new MemberMemory(context, conductor);
    }

    private static <T> T find(Class<T> type, Agent[] all) {
        return Stream.of(all).filter(type::isInstance).map(type::cast).findAny().orElseThrow();
    }

    int doWork() {
        int workCount = agents.invoke();
        if (workCount >= LONG_PACKET) {
            finishBurst(sender);
            finishBurst(receiver);
        }
        return workCount;
    }

    /**
     * Each of these agents moves one packet of a stream in a turn, and counts its bytes as work. A whole duty cycle for
     * each packet would cost several times as much as the packet.
     */
    private void finishBurst(Agent agent) {
        try {
            int packets = 1;
            while (packets < LONGEST_BURST && agent.doWork() >= LONG_PACKET) {
                packets++;
            }
        } catch (Exception error) {
            errors.onError(error);
        }
    }

    boolean hasEnded() {
        return agents.isClosed();
    }

    /** One step of a wait, in which the caller has done {@code workCount} itself. */
    void await(int workCount) {
        int total = workCount + doWork();
        archive.wake();
        if (total == 0) {
            sleep.sleep(true);
        }
    }

    /** A client that only the loop's thread may use, and must invoke. */
    Aeron connect(String name, ErrorHandler errors) {
        return Aeron.connect(new Aeron.Context()
                .clientName(name)
                .errorHandler(errors)
                .subscriberErrorHandler(RethrowingErrorHandler.INSTANCE)
                .useConductorAgentInvoker(true)
                .clientLock(NoOpLock.INSTANCE)
                .awaitingIdleStrategy(waiting));
    }

    void close() {
        // The directory may be another driver's by now.
        context.dirDeleteOnShutdown(archive.watch.hasItsDriversFiles());
        driver.close();
    }
}

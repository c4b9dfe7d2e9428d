package io.aeron.archive;

import static io.aeron.archive.AconnFields.numberReader;
import static io.aeron.archive.AconnFields.reader;

import io.aeron.Counter;
import io.aeron.ExclusivePublication;
import io.aeron.Publication;
import io.aeron.Subscription;
import io.aeron.archive.AconnFields.NumberReader;
import io.aeron.archive.AconnFields.Reader;
import java.util.Collection;
import java.util.List;
import java.util.Objects;
import java.util.stream.Stream;
import org.agrona.concurrent.UnsafeBuffer;

/** What an Archive's sessions are waiting for, once a duty cycle has found no work. Only its thread may ask. */
final class AconnSessions {
    /** Each is harder to be woken for than the one before. */
    enum Need {
        /** A request, or a message to record. */
        MESSAGE,
        /** A replay's reader must make room. */
        ROOM,
        /** Something that wakes nobody, such as a connection, another Archive or another client's counter. */
        OTHER
    }

    final List<Subscription> controlSubscriptions;

    private final Reader<?> sessions = reader(SessionWorker.class, "sessions", List.class);
    private final Reader<?> responses = reader(ControlSession.class, "syncResponseQueue", Collection.class);
    private final Reader<?> lateResponses = reader(ControlSession.class, "asyncResponseQueue", Collection.class);
    private final Reader<ExclusivePublication> publication =
            reader(ReplaySession.class, "publication", ExclusivePublication.class);
    private final Reader<UnsafeBuffer> metadata = reader(Publication.class, "logMetaDataBuffer", UnsafeBuffer.class);
    private final Reader<Counter> limit = reader(ReplaySession.class, "limitPosition", Counter.class);
    private final NumberReader position = numberReader(ReplaySession.class, "replayPosition");
    private final NumberReader stop = numberReader(ReplaySession.class, "stopPosition");
    private final NumberReader lastQuietTime = numberReader(ControlSession.class, "sessionLivenessCheckDeadlineMs");
    private final ArchiveConductor conductor;
    private final Collection<?> tasks;

    AconnSessions(ArchiveConductor conductor) {
        this.conductor = conductor;
        tasks = (Collection<?>) AconnFields.get(ArchiveConductor.class, conductor, "taskQueue");
        controlSubscriptions = Stream.of("controlSubscription", "localControlSubscription")
                .map(name -> (Subscription) AconnFields.get(ArchiveConductor.class, conductor, name))
                .filter(Objects::nonNull)
                .toList();
    }

    List<?> recordings() {
        return (List<?>) sessions.of(conductor.recorder);
    }

    Need need(AconnRecordings recordings) {
        List<?> others = (List<?>) sessions.of(conductor);
        for (int index = 0; index < others.size(); index++) {
            if (!(others.get(index) instanceof ControlSession session && awaitsRequest(session))) {
                return Need.OTHER;
            }
        }
        Need need = tasks.isEmpty() ? Need.MESSAGE : Need.OTHER;
        List<?> replays = (List<?>) sessions.of(conductor.replayer);
        for (int index = 0; index < replays.size(); index++) {
            Need its = needOf((ReplaySession) replays.get(index), recordings);
            need = its.compareTo(need) > 0 ? its : need;
        }
        return need;
    }

    /** How long it is until a control session must next ping its client, if that is less than {@code longest}. */
    int millisUntilPing(int longest) {
        long now = conductor.context().epochClock().time();
        long millis = longest;
        List<?> all = (List<?>) sessions.of(conductor);
        for (int index = 0; index < all.size(); index++) {
            if (all.get(index) instanceof ControlSession session && session.state() == ControlSession.State.ACTIVE) {
                millis = Math.min(millis, Math.max(lastQuietTime.of(session) - now, 0) + 1);
            }
        }
        return (int) millis;
    }

    /** Whether the driver may be needed for what the conductor's sessions have written. A fence must come first. */
    boolean needDriver() {
        List<?> all = (List<?>) sessions.of(conductor);
        for (int index = 0; index < all.size(); index++) {
            ExclusivePublication answers = all.get(index) instanceof ControlSession it ? it.controlPublication() : null;
            if (answers == null || answers.isClosed()) {
                return true;
            } else if (AconnLogs.wantsDriver(metadata.of(answers), answers.position())) {
                return true;
            }
        }
        return conductor.context().recordingEventsEnabled();
    }

    private boolean awaitsRequest(ControlSession session) {
        ControlSession.State state = session.state();
        return (state == ControlSession.State.ACTIVE || state == ControlSession.State.AUTHENTICATED)
                && ((Collection<?>) responses.of(session)).isEmpty()
                && ((Collection<?>) lateResponses.of(session)).isEmpty();
    }

    private Need needOf(ReplaySession replay, AconnRecordings recordings) {
        if (replay.state() != ReplaySession.State.REPLAY) {
            return Need.OTHER;
        } else if (position.of(replay) >= stop.of(replay)) {
            return recordings.has(limit.of(replay)) ? Need.MESSAGE : Need.OTHER;
        }
        return publication.of(replay).availableWindow() <= 0 ? Need.ROOM : Need.OTHER;
    }
}

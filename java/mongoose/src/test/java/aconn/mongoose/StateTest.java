package aconn.mongoose;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertFalse;
import static org.junit.jupiter.api.Assertions.assertTrue;

import aconn.Event;
import aconn.EventKind;
import aconn.Sink;
import aconn.Source;
import aconn.SourceConfig.Mode;
import aconn.testing.Await;
import aconn.testing.Sequencer;
import aconn.testing.Site;
import com.telamin.fluxtion.runtime.node.ObjectEventHandlerNode;
import com.telamin.mongoose.MongooseServer;
import java.io.IOException;
import java.io.StringReader;
import java.io.UncheckedIOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.Function;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** A state store, crossed with the plugin's other features. */
public final class StateTest {
    private static final String IDLE = "idleStrategy: !!com.fluxtion.agrona.concurrent.SleepingMillisIdleStrategy [ 1 ]";
    private static Site site;
    private static int unread;

    private final List<String> handled = new CopyOnWriteArrayList<>();

    @TempDir
    Path directory;

    /** A store of a user's own, which remembers every snapshot. The last is the one that it loads. */
    public static final class Ledger extends StateStore {
        static final List<Snapshot> ALL = new CopyOnWriteArrayList<>();
        static volatile boolean isDown;

        public Ledger() {}

        @Override
        protected Snapshot load() {
            return ALL.isEmpty() ? null : ALL.getLast();
        }

        @Override
        protected void store(Snapshot snapshot) throws IOException {
            if (isDown) {
                throw new IOException("the database is down");
            }
            ALL.add(snapshot);
        }
    }

    /** The valueMapper of every feed. */
    public static final class Mapper implements Function<Object, Object> {
        static volatile Function<Object, Object> action = message -> message;

        public Mapper() {}

        @Override
        public Object apply(Object message) {
            return action.apply(message);
        }
    }

    /** A server's YAML, and then the server. */
    private final class Host implements AutoCloseable {
        private final List<String> services = new ArrayList<>();
        private final List<String> feeds = new ArrayList<>();
        private final List<String> sinks = new ArrayList<>();
        private final List<String> processors = new ArrayList<>();
        private final String driver = "aeronDirectoryName: '%s', driverTimeoutMillis: 60000".formatted(site.aeronDirectory());
        private MongooseServer mongoose;

        private Host store(String name, String instance, String keys) {
            services.add("{ name: %s, serviceClass: aconn.mongoose.StateStore, service: !!%s { checkpointMillis: 1, %s } }"
                    .formatted(name, instance, keys));
            return this;
        }

        Host file(String name, String keys) {
            return store(name, "aconn.mongoose.StateFile", "path: '%s', %s".formatted(directory.resolve(name), keys));
        }

        Host ledger() {
            return store("state", Ledger.class.getName(), "");
        }

        Host feed(String name, int stream, String keys) {
            feeds.add(("{ name: %s, agentName: feeds, %s, valueMapper: !!aconn.mongoose.StateTest$Mapper {},"
                    + " instance: !!aconn.mongoose.AeronArchiveEventSource"
                    + " { %s, streamId: %d, mode: CATCH_UP, %s } }").formatted(name, IDLE, driver, stream, keys));
            return this;
        }

        Host sink(int stream, String keys) {
            sinks.add("{ name: out, instance: !!aconn.mongoose.AeronMessageSink { %s, streamId: %d, %s } }"
                    .formatted(driver, stream, keys));
            return this;
        }

        /** Its messages are numbers, which are their values too. */
        Host producer(int stream, String keys) {
            sinks.add(("{ name: out, valueMapper: !!aconn.mongoose.StateTest$Numbered {}, instance:"
                    + " !!aconn.mongoose.AeronMessageSink { %s, streamId: %d, producerId: relay, %s } }")
                    .formatted(driver, stream, keys));
            return this;
        }

        Host processor(String store, String feedNames) {
            processors.add(("{ agentName: p%d, %s, eventHandlers: { tally: { customHandler: !!aconn.mongoose.Tally"
                    + " { store: '%s', feeds: [%s] } } } }").formatted(processors.size(), IDLE, store, feedNames));
            return this;
        }

        Host boot() {
            String yaml = "services: %s\neventFeeds: %s\neventSinks: %s\neventHandlers: %s"
                    .formatted(services, feeds, sinks, processors);
            mongoose = MongooseServer.bootServer(new StringReader(yaml), record -> {});
            return this;
        }

        String errorOf(String name) {
            Object service = mongoose.registeredServices().get(name).instance();
            if (service instanceof AeronMessageSink sink) {
                return sink.getLastError();
            }
            return service instanceof StateStore store
                    ? store.getLastError()
                    : ((AeronArchiveEventSource) service).getLastError();
        }

        void awaitError(String name, String words) {
            Await.until(name + " to say: " + words, () -> errorOf(name).contains(words));
        }

        @Override
        public void close() {
            mongoose.stop();
        }
    }

    @BeforeAll
    static void start() throws IOException {
        site = new Site().startArchive();
        unread = site.record(List.of("unread"));
    }

    @AfterAll
    static void close() throws IOException {
        site.close();
    }

    @AfterEach
    void disarm() {
        Tally.before = step -> {};
        Ledger.ALL.clear();
        Ledger.isDown = false;
        Mapper.action = message -> message;
    }

    /** One store in a file, one feed, and the processor. */
    private Host simple(int stream, String feedKeys) {
        return new Host().file("state", "").feed("in", stream, "stateStore: state, " + feedKeys).processor("state", "in");
    }

    private void noteHandled() {
        Tally.before = step -> {
            if (!List.of("save", "restore").contains(step)) {
                handled.add(step);
            }
        };
    }

    private Snapshot snapshotIn(String file) {
        try {
            return StateFile.read(directory.resolve(file));
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private static String textOf(Path file) {
        try {
            return Files.readString(file);
        } catch (IOException e) {
            throw new UncheckedIOException(e);
        }
    }

    private List<String> stored(String file) {
        Snapshot snapshot = snapshotIn(file);
        return snapshot == null ? null : Tally.messagesOf(snapshot.state());
    }

    private void runUntilStored(Host host, List<String> messages) {
        try (host) {
            host.boot();
            Await.until("the state " + messages, () -> {
                assertEquals("", host.errorOf("state"));
                return messages.equals(stored("state"));
            });
        }
    }

    private static void send(Sink sink, String message) {
        sink.offer(message);
        assertTrue(sink.flush(Await.PATIENCE));
    }

    /** The recorded messages that follow a token. */
    private static List<String> after(String token, int stream, String publishers) {
        List<String> rest = new ArrayList<>();
        AtomicBoolean hasEnded = new AtomicBoolean();
        try (Source source = Source.open(site.source(stream).mode(Mode.ARCHIVE).set("publishers", publishers).checkpoint(token))) {
            while (!hasEnded.get()) {
                assertTrue(source.await(Await.PATIENCE));
                source.poll(event -> {
                    hasEnded.set(event.kind() == EventKind.REPLAY_ENDED);
                    if (event.isMessage()) {
                        rest.add(event.text());
                    }
                });
            }
        }
        return rest;
    }

    @Test
    void everySnapshotOfSeveralBusyFeedsFitsItsTokens() {
        List<String> ones = Site.numbered(3000).stream().map(text -> "one " + text).toList();
        List<String> manys = Site.numbered(3000).stream().map(text -> "many " + text).toList();
        int one = site.record(ones);
        int many = site.record(manys, 3);
        // The processor stays behind its feeds, and slows further if a busy machine is late with a snapshot.
        AtomicInteger sinceSave = new AtomicInteger();
        Tally.before = step -> {
            if (step.equals("save")) {
                sinceSave.set(0);
            } else if (sinceSave.incrementAndGet() % 100 == 0) {
                LockSupport.parkNanos(sinceSave.get() > 1500 ? 50_000_000 : 1_000_000);
            }
        };
        Host host = new Host().ledger()
                .feed("one", one, "stateStore: state, fragmentLimit: 37")
                .feed("many", many, "stateStore: state, publishers: MANY, recordings: ALL, fragmentLimit: 101")
                .processor("state", "one, many");
        try (host) {
            host.boot();
            Await.until("all to be stored",
                    () -> !Ledger.ALL.isEmpty() && Tally.messagesOf(Ledger.ALL.getLast().state()).size() >= 6000);
        }
        List<String> all = new ArrayList<>(ones);
        all.addAll(manys);
        all.sort(null);
        List<Snapshot> whole = Ledger.ALL.stream().filter(snapshot -> snapshot.tokens().size() == 2).toList();
        for (Snapshot snapshot : whole) {
            List<String> sum = new ArrayList<>(Tally.messagesOf(snapshot.state()));
            sum.addAll(after(snapshot.tokens().get("one"), one, "ONE"));
            sum.addAll(after(snapshot.tokens().get("many"), many, "MANY"));
            sum.sort(null);
            assertTrue(all.equals(sum), "a restart from a snapshot would end with " + sum.size() + " messages");
        }
    }

    @Test
    void aRestartHandlesOnlyWhatTheStateLacksAndTheTokenFileFollowsTheState() throws IOException {
        int stream = Site.newStream();
        Path copy = directory.resolve("token");
        String keys = "checkpointMillis: 1, checkpointFile: '%s'".formatted(copy);
        noteHandled();
        try (Sink input = Sink.open(site.sink(stream).record(true))) {
            send(input, "a");
            runUntilStored(simple(stream, keys), List.of("a"));
            byte[] backup = Files.readAllBytes(directory.resolve("state"));
            send(input, "b");
            try (Host host = simple(stream, keys).boot()) {
                Await.until("b", () -> List.of("a", "b").equals(stored("state")));
                for (String service : List.of("in", "state")) {
                    host.mongoose.stopService(service);
                    host.mongoose.startService(service);
                }
                send(input, "c");
                Await.until("c", () -> List.of("a", "b", "c").equals(stored("state")));
                Await.until("the copy of the token", () -> after(textOf(copy), stream, "ONE").isEmpty());
            }
            assertEquals(List.of("a", "b", "c"), handled);

            // The file is ahead of a state that has been restored, and counts for nothing.
            Files.write(directory.resolve("state"), backup);
            runUntilStored(simple(stream, keys), List.of("a", "b", "c"));
            assertEquals(List.of("a", "b", "c", "b", "c"), handled);

            Files.delete(directory.resolve("state"));
            assertRefused(simple(stream, keys), "no state is stored with it");
        }
    }

    @Test
    void theStartingPointIsStoredBeforeAnyEventAndAStoreThatFailsIsTriedAgain() {
        int stream = site.record(List.of("a"));
        List<Integer> storedAtEvents = new CopyOnWriteArrayList<>();
        Tally.before = step -> {
            if (step.equals("a")) {
                storedAtEvents.add(Ledger.ALL.size());
            }
        };
        Ledger.isDown = true;
        try (Host host = new Host().ledger().feed("in", stream, "stateStore: state").processor("state", "in").boot()) {
            host.awaitError("state", "the database is down");
            Ledger.isDown = false;
            Await.until("a", () -> !Ledger.ALL.isEmpty() && Ledger.ALL.getLast().state().length > 0);
        }
        assertEquals(1, storedAtEvents.size());
        assertTrue(storedAtEvents.getFirst() > 0);
        assertEquals(List.of("a"), after(Ledger.ALL.getFirst().tokens().get("in"), stream, "ONE"));
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aSnapshotWaitsForItsOutputAndForOtherProcessors(boolean isReaderSlow) {
        int stream = site.record(List.of("a"));
        int outputStream = Site.newStream();
        CompletableFuture<Void> release = new CompletableFuture<>();
        AtomicBoolean hasHandled = new AtomicBoolean();
        CompletableFuture<Void> saved = new CompletableFuture<>();
        Tally.before = step -> {
            if (Thread.currentThread().getName().equals("p1")) {
                release.join();
            } else if (step.equals("a")) {
                hasHandled.set(true);
            } else if (hasHandled.get()) {
                saved.complete(null);
            }
        };
        Host host = isReaderSlow ? simple(stream, "").sink(outputStream, "") : simple(stream, "").processor("", "in");
        try (Source reader = Source.open(site.source(outputStream)); host) {
            try {
                host.boot();
                Await.until("a snapshot with the message", saved::isDone);
                // A stop stores all that it may.
                host.mongoose.stopService("state");
                assertEquals(List.of(), stored("state"));
                host.mongoose.startService("state");
            } finally {
                release.complete(null);
            }
            if (isReaderSlow) {
                assertEquals(List.of("a"), Site.take(reader, 1, Event::text));
            }
            Await.until("the snapshot", () -> List.of("a").equals(stored("state")));
        }
    }

    @Test
    void twoProcessorsKeepTheirStatesWithAFeedAndAStoreEach() {
        int stream = site.record(List.of("a", "b"));
        runUntilStored(simple(stream, ""), List.of("a", "b"));
        noteHandled();
        try (Host host = simple(stream, "").file("new", "").feed("again", stream, "stateStore: new").processor("new", "again")) {
            host.boot();
            Await.until("the new state", () -> List.of("a", "b").equals(stored("new")));
        }
        assertEquals(List.of("a", "b"), handled);
        assertEquals(List.of("a", "b"), stored("state"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"bad", "save"})
    void aStateThatAnExceptionMayHaveSpoiledIsNeverStored(String failingStep) {
        int stream = Site.newStream();
        try (Sink input = Sink.open(site.sink(stream).record(true))) {
            send(input, "a");
            runUntilStored(simple(stream, ""), List.of("a"));
            send(input, "bad");
            Tally.before = step -> {
                if (step.equals(failingStep)) {
                    throw new IllegalStateException("from the processor");
                }
            };
            try (Host host = simple(stream, "").boot()) {
                host.awaitError("state", "stores no more snapshots");
            }
            assertEquals(List.of("a"), stored("state"));
            disarm();
            runUntilStored(simple(stream, ""), List.of("a", "bad"));
        }
    }

    /** As {@link #simple}, but after the starting point only a stop takes a snapshot. */
    private Host seldom(int stream, String feedKeys, String feedNames) {
        return new Host().file("state", "checkpointMillis: 3600000").feed("in", stream, "stateStore: state, " + feedKeys)
                .processor("state", feedNames);
    }

    @ParameterizedTest
    @ValueSource(booleans = {true, false})
    void aStopTakesALastSnapshotThoughItsMarkerIsStillQueued(boolean hasAgent) {
        int stream = site.record(List.of("a", "filtered"));
        Path copy = directory.resolve("token");
        CompletableFuture<Thread> processor = new CompletableFuture<>();
        AtomicBoolean isFeedHeld = new AtomicBoolean();
        Tally.before = step -> {
            if (step.equals("a")) {
                processor.complete(Thread.currentThread());
            }
        };
        Mapper.action = message -> {
            if (message.equals("a")) {
                return message;
            }
            isFeedHeld.set(true);
            Await.until("the processor to end", () -> processor.isDone() && !processor.join().isAlive());
            return null;
        };
        try (Host host = seldom(stream, "checkpointFile: '%s'".formatted(copy), "in")) {
            host.feeds.replaceAll(feed -> hasAgent ? feed : feed.replace("agentName: feeds, ", ""));
            host.boot();
            Await.until("both messages", () -> processor.isDone() && isFeedHeld.get());
        }
        assertEquals(List.of("a"), stored("state"));
        assertEquals(List.of(), after(snapshotIn("state").tokens().get("in"), stream, "ONE"));
        assertEquals(snapshotIn("state").tokens().get("in"), textOf(copy).strip());
    }

    @Test
    void aStopWithinABatchStoresNoStateThatIsAheadOfItsToken() {
        List<String> all = Site.numbered(500);
        int stream = site.record(all);
        Thread stopper = Thread.currentThread();
        AtomicBoolean isHeld = new AtomicBoolean();
        Tally.before = step -> {
            if (step.equals(all.getFirst())) {
                isHeld.set(true);
                Await.until("the stop", () -> Arrays.stream(stopper.getStackTrace())
                        .anyMatch(frame -> frame.getClassName().endsWith("AgentRunner")
                                && frame.getMethodName().equals("close")));
            }
        };
        try (Host host = seldom(stream, "", "in")) {
            host.boot();
            Await.until("the first message", isHeld::get);
        }
        List<String> sum = new ArrayList<>(stored("state"));
        sum.addAll(after(snapshotIn("state").tokens().get("in"), stream, "ONE"));
        assertEquals(all, sum);
    }

    @ParameterizedTest
    @ValueSource(strings = {"good", "bad"})
    void aStopKeepsWhatALiveFeedAddedUnlessItsHandlerThrew(String message) {
        int stream = site.record(List.of("a"));
        int live = Site.newStream();
        runUntilStored(simple(stream, ""), List.of("a"));
        Tally.before = step -> {
            handled.add(step);
            if (step.equals("bad")) {
                throw new IllegalStateException("from the processor");
            }
        };
        try (Sink input = Sink.open(site.sink(live)); Host host = seldom(stream, "", "in, live")) {
            host.feed("live", live, "mode: LIVE").boot();
            assertTrue(input.awaitConnected(Await.PATIENCE));
            input.offer(message);
            Await.until("the message", () -> handled.contains(message));
        }
        assertEquals(message.equals("good") ? List.of("a", "good") : List.of("a"), stored("state"));
    }

    @ParameterizedTest
    @ValueSource(strings = {"stateStore", "maxMessageBytes", "eventTokens", "producerId"})
    void nothingFollowsAMissedEventWhereARestartCouldNotMakeItGood(String key) {
        int stream = site.record(List.of("1", "000000000000000000000000000002", "3"));
        List<Object> published = new CopyOnWriteArrayList<>();
        Mapper.action = event -> {
            Object payload = event instanceof AeronEvent wrapped ? wrapped.payload() : event;
            if (payload instanceof String text && text.endsWith("2")) {
                throw new IllegalStateException("from the mapper");
            } else if (payload != null) {
                published.add(payload);
            }
            return event;
        };
        Host host = switch (key) {
            case "stateStore" -> simple(stream, "");
            case "maxMessageBytes" -> simple(stream, "maxMessageBytes: 20");
            case "eventTokens" -> new Host().feed("in", stream, "wrapEvents: true, eventTokens: true").processor("", "in");
            default -> new Host().feed("in", stream, "checkpointFile: '%s'".formatted(directory.resolve("token")))
                    .processor("", "in").producer(Site.newStream(), "record: true");
        };
        try (host) {
            host.boot();
            Await.until("the feed to stop", () -> published.contains("3") || host.errorOf("in").startsWith("has stopped"));
        }
        assertEquals(List.of("1"), published);
    }

    /** A processor that cannot bear any message. */
    public static final class Thrower extends ObjectEventHandlerNode {
        public Thrower() {}

        @Override
        public void start() {
            getContext().getSubscriptionManager().subscribeToNamedFeed("in");
        }

        @Override
        protected boolean handleEvent(Object event) {
            if (event instanceof String) {
                throw new IllegalStateException("from the other processor");
            }
            return true;
        }
    }

    @Test
    void aProcessorGetsAnEventOnceThoughAnotherOnItsThreadThrows() {
        int stream = site.record(List.of("a", "b"));
        noteHandled();
        try (Host host = simple(stream, "")) {
            // One of the two comes after the processor with state, whichever order Mongoose gives them.
            String thrower = "{ customHandler: !!aconn.mongoose.StateTest$Thrower {} }";
            host.processors.replaceAll(group -> group.replace("{ tally:", "{ first: " + thrower + ", tally:")
                    .replace("} } } }", "} }, last: " + thrower + " } }"));
            host.boot();
            Await.until("both messages", () -> handled.contains("b"));
            host.awaitError("state", "stores no more snapshots");
        }
        assertEquals(List.of("a", "b"), handled);
    }

    @Test
    void aSecondServerOnTheFileOrALinkToItDoesNotFenceTheFirst() throws IOException {
        int stream = Site.newStream();
        int output = Site.newStream();
        Files.createSymbolicLink(directory.resolve("link"), Path.of("state"));
        try (Sink input = Sink.open(site.sink(stream).record(true)); Host first = new Host()) {
            send(input, "1");
            first.file("link", "").feed("in", stream, "stateStore: link, deliver: RECORDED").processor("link", "in")
                    .producer(output, "record: true").boot();
            Await.until("the first message", () -> List.of("1").equals(stored("link")));
            try (Host second = simple(stream, "deliver: RECORDED").producer(output, "record: true").boot()) {
                assertTrue(second.errorOf("state").contains("in use"), second.errorOf("state"));
                assertTrue(second.errorOf("out").contains("would fence"), second.errorOf("out"));
            }
            send(input, "2");
            Await.until("the second message", () -> List.of("1", "2").equals(stored("state")));
        }
    }

    @Test
    void aSequencersStreamsAreRelayedOnceEachAcrossARestoredState() throws IOException {
        try (Sequencer sequencer = new Sequencer(site);
                Sink one = Sink.open(site.sink(1).sequencer(sequencer.members));
                Source output = Source.open(site.source(2).sequencer(sequencer.members))) {
            String members = "sequencer: '%s'".formatted(sequencer.members);
            List<String> sent = new ArrayList<>();
            byte[] first = null;
            for (String message : List.of("1", "2", "3")) {
                send(one, message);
                sent.add(message);
                runUntilStored(simple(1, members).producer(2, members), sent);
                first = first == null ? Files.readAllBytes(directory.resolve("state")) : first;
                Files.write(directory.resolve("state"), first);
            }
            assertEquals(sent, Site.take(output, 3, Event::text));
        }
    }

    /** Gives a message that is a number that value. */
    public static final class Numbered implements Function<Object, Object> {
        public Numbered() {}

        @Override
        public Object apply(Object message) {
            return new AeronMessage(message, Long.parseLong(message.toString()));
        }
    }

    private void assertRefused(Host host, String words) {
        handled.clear();
        try (host) {
            host.boot();
            assertTrue(host.errorOf("in").contains(words), host.errorOf("in"));
            host.mongoose.startService("in");
            assertTrue(host.errorOf("in").contains(words), host.errorOf("in"));
        }
        assertFalse(handled.contains("unread"));
    }

    @Test
    void whatCouldCountAnEventTwiceOrNeverIsRefusedAtStart() {
        noteHandled();
        int quiet = site.record(List.of("other"));
        String kept = "stateStore: state";
        String producer = "record: true, producerId: relay";
        assertRefused(simple(unread, "mode: LIVE"), "stateStore needs mode");
        assertRefused(simple(unread, "stateStore: other"), "names no service");
        assertRefused(simple(unread, "wrapEvents: true, eventTokens: true"), "eventTokens cannot go with stateStore");
        assertRefused(new Host().feed("in", unread, "eventTokens: true"), "eventTokens needs wrapEvents");
        assertRefused(new Host().feed("in", unread, "wrapEvents: true, eventTokens: true, mode: LIVE"), "eventTokens needs mode");
        assertRefused(simple(unread, "").processor("state", "in"), "a store and feeds of its own");
        assertRefused(new Host().file("state", "").feed("in", unread, kept).processor("", "in"), "no processor has called");
        assertRefused(simple(unread, "").feed("other", quiet, kept), "does not subscribe to feed other");
        for (String keys : List.of("", "checkpointFile: '%s'".formatted(directory.resolve("token")))) {
            assertRefused(new Host().file("state", "").feed("in", unread, kept).feed("other", quiet, keys)
                    .processor("state", "in, other"), "also reads feed other");
        }
        assertRefused(simple(unread, "").sink(Site.newStream(), producer), "without deliver: RECORDED");
        assertRefused(simple(unread, "publishers: MANY").sink(Site.newStream(), producer), "publishers: MANY");
        assertRefused(new Host().file("state", "").feed("in", unread, kept).feed("other", quiet, kept)
                .processor("state", "in, other").sink(Site.newStream(), producer), "several feeds");
        assertEquals(null, snapshotIn("state"));

        Host vouched = new Host().file("state", "repeatableOutput: true").feed("in", unread, kept).processor("state", "in");
        try (Host host = vouched.sink(Site.newStream(), producer).boot()) {
            Await.until("the message", () -> handled.contains("unread"));
            assertFalse(host.errorOf("state").contains("cannot start"));
        }
    }

    @Test
    void aFileThatIsDamagedOrInUseOrOfOtherFeedsIsRefusedAndLeftAlone() throws IOException {
        int stream = site.record(List.of("a"));
        Path file = directory.resolve("state");
        runUntilStored(new Host().file("state", "").feed("old", stream, "stateStore: state").processor("state", "old"), List.of("a"));
        byte[] good = Files.readAllBytes(file);
        noteHandled();
        assertRefused(simple(unread, ""), "list it in retiredFeeds");
        Tally.before = step -> {
            throw new IllegalStateException("from " + step);
        };
        assertRefused(simple(unread, ""), "from restore");
        assertArrayEquals(good, Files.readAllBytes(file));

        noteHandled();
        byte[] flipped = good.clone();
        flipped[good.length - 5] ^= 1;
        for (byte[] damaged : List.of(flipped, new byte[0])) {
            Files.write(file, damaged);
            assertRefused(simple(unread, ""), "cannot load");
            assertArrayEquals(damaged, Files.readAllBytes(file));
        }

        Files.write(file, good);
        try (Host host = new Host().file("state", "retiredFeeds: [old]").feed("in", unread, "stateStore: state")) {
            host.processor("state", "in").boot();
            Await.until("the new feed", () -> List.of("a", "unread").equals(stored("state")));
            assertEquals(List.of("in"), List.copyOf(snapshotIn("state").tokens().keySet()));
            assertRefused(simple(unread, ""), "in use");
        }
    }
}

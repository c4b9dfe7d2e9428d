package io.aeron.archive;

import static io.aeron.archive.AconnFailure.FAILED;
import static io.aeron.archive.AconnFailure.UNREACHABLE;
import static io.aeron.archive.AconnFailure.USAGE;
import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.AconnFailure.words;

import io.aeron.AeronVersion;
import io.aeron.CommonContext;
import io.aeron.driver.Configuration;
import io.aeron.driver.MediaDriver;
import io.aeron.driver.exceptions.ActiveDriverException;
import io.aeron.exceptions.AeronException;
import io.aeron.exceptions.ConfigurationException;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.RandomAccessFile;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.NoSuchFileException;
import java.util.Arrays;
import java.util.Base64;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.Supplier;
import org.agrona.concurrent.AgentRunner;

/**
 * The main class of {@code aconn archive}: it starts Aeron's Archive, says when that is ready, and ends the process
 * when it can no longer serve. Aeron's own main classes run on after their agents have died. {@code launch.rs} sets
 * the {@code aconn.} properties. These classes are in Aeron's package since {@link AconnGuard} needs its conductor.
 */
public final class AconnLauncher {
    /** How long closing may take after a signal, and after a failure. */
    private static final long STOP_MILLIS = 30_000;

    private static final long FAILURE_MILLIS = 2_000;
    private static final int PAGE = 4096;

    /** How often a start is tried, and the pause in between, while it meets logs that have gone. */
    private static final int MAX_STARTS = 50;

    private static final long START_PAUSE_MILLIS = 100;

    private final Archive.Context context = new Archive.Context();
    private final AconnWatch watch = new AconnWatch(context);
    private final CountDownLatch stopRequest = new CountDownLatch(1);

    private boolean hasSleepingDriver;

    /** Until then this process has the lock on the driver's directory. */
    private static boolean hasLaunched;

    private AconnLauncher() {}

    public static void main(String[] arguments) throws IOException {
        int exitCode = FAILED;
        try {
            exitCode = runPastLostLogs();
        } catch (Throwable error) {
            AconnFailure failure = explainStart(error);
            say("cannot start the Archive: " + failure.getMessage());
            exitCode = failure.exitCode;
            if (!hasLaunched && !(error instanceof ActiveDriverException)) {
                AconnLeftovers.remove();
            }
        } finally {
            // An exit would wait for the shutdown hook, which waits for this thread.
            Runtime.getRuntime().halt(exitCode);
        }
    }

    /**
     * On a driver that is in use, a publication on the request stream can close just as the Archive subscribes. Aeron's
     * client then cannot map its log, and fails the whole start.
     */
    private static int runPastLostLogs() throws IOException, InterruptedException {
        for (int starts = 1; ; starts++) {
            AconnLauncher launcher = new AconnLauncher();
            try {
                return launcher.run();
            } catch (Exception error) {
                if (hasLaunched || !Boolean.getBoolean("aconn.attach") || !isLostLog(error) || starts == MAX_STARTS) {
                    throw error;
                }
            }
            // The mark file of the failed start would pass for that of a running Archive.
            Files.delete(new File(launcher.context.markFileDir(), ArchiveMarkFile.FILENAME).toPath());
            if (launcher.stopRequest.await(START_PAUSE_MILLIS, TimeUnit.MILLISECONDS)) {
                return 0;
            }
        }
    }

    private static boolean isLostLog(Throwable error) {
        return error instanceof NoSuchFileException missing
                ? missing.getFile().endsWith(".logbuffer")
                : error != null && isLostLog(error.getCause());
    }

    /** On SIGTERM or Ctrl-C the latch is opened, and the process lives on until the calling thread ends it. */
    static void onSignal(CountDownLatch stopRequest) {
        Thread main = Thread.currentThread();
        Runtime.getRuntime().addShutdownHook(new Thread(() -> {
            stopRequest.countDown();
            try {
                main.join();
            } catch (InterruptedException interruption) {
                Thread.currentThread().interrupt();
            }
        }));
    }

    private int run() throws IOException, InterruptedException {
        onSignal(stopRequest);
        context.threadFactory(this::newArchiveThread);
        AutoCloseable servers = Boolean.getBoolean("aconn.attach")
                ? Archive.launch(context.errorHandler(watch))
                : launchWithDriver();
        hasLaunched = true;
        watch.begin();
        Integer descriptor = Integer.getInteger("aconn.tally");
        AconnTally tally = new AconnTally(
                new File(context.archiveDir(), AconnWatch.CATALOGUE),
                descriptor == null ? null : inherited(descriptor).getChannel());
        announce();
        try {
            return serve(servers, tally);
        } finally {
            tally.update();
        }
    }

    private int serve(AutoCloseable servers, AconnTally tally) throws InterruptedException {
        AconnFailure failure = null;
        while (failure == null && !stopRequest.await(AconnWatch.PERIOD_MILLIS, TimeUnit.MILLISECONDS)) {
            tally.update();
            failure = watch.check();
        }
        if (failure != null) {
            say("the Archive has stopped: " + failure.getMessage());
            close(servers, FAILURE_MILLIS);
            return failure.exitCode;
        } else if (!close(servers, STOP_MILLIS)) {
            say("the Archive did not shut down cleanly. Its next start recovers the recordings");
            return FAILED;
        }
        return 0;
    }

    private AutoCloseable launchWithDriver() throws IOException {
        ThreadFactory watched = watch::newThread;
        MediaDriver.Context driver = new MediaDriver.Context()
                .errorHandler(watch)
                .terminationHook(stopRequest::countDown)
                .sharedNetworkThreadFactory(watched)
                .conductorThreadFactory(watched)
                .senderThreadFactory(watched)
                .receiverThreadFactory(watched);
        driver.sharedThreadFactory(runner -> {
            if (System.getProperty(Configuration.SHARED_IDLE_STRATEGY_PROP_NAME) == null) {
                AgentRunner agents = (AgentRunner) runner;
                hasSleepingDriver = letSleep(agents, "driver", () -> new AconnDriverSleep(driver, agents.agent()));
            }
            return watch.newThread(runner);
        });
        KeptDirectory directory = new KeptDirectory(new File(driver.aeronDirectoryName()).getCanonicalPath());
        AconnFields.set(CommonContext.class, driver, "aeronDirectory", directory);
        ArchivingMediaDriver servers = ArchivingMediaDriver.launch(driver, context);
        directory.isKept = false;
        return () -> {
            // The directory may be another driver's by now.
            driver.dirDeleteOnShutdown(driver.dirDeleteOnShutdown() && watch.hasItsDriversFiles());
            servers.close();
        };
    }

    /** A driver removes its directory and makes a new one, which would lack the old one's group and lock. */
    static final class KeptDirectory extends File {
        private static final long serialVersionUID = 1;

        volatile boolean isKept = true;

        KeptDirectory(String path) {
            super(path);
        }

        @Override
        public boolean delete() {
            return isKept || super.delete();
        }
    }

    /** This is the one moment at which the conductor exists, and has yet to read a request. */
    private Thread newArchiveThread(Runnable runner) {
        if (runner instanceof AgentRunner agents && agents.agent() instanceof ArchiveConductor conductor) {
            watch.follow(conductor);
            giveStorage(new File(context.markFileDir(), ArchiveMarkFile.FILENAME));
            giveStorage(new File(context.archiveDir(), AconnWatch.CATALOGUE));
            if (context.controlChannelEnabled() && !Boolean.getBoolean("aconn.open")) {
                guard(conductor);
            }
            try {
                AconnChannels.install(conductor, context.archiveDir().toPath());
            } catch (LinkageError error) {
                say("with this jar, a kill in the middle of a purge can damage the catalogue. Use Aeron 1.49.3");
            }
            boolean hasOwnStrategy = System.getProperty(Archive.Configuration.ARCHIVE_IDLE_STRATEGY_PROP_NAME) != null;
            if (conductor instanceof SharedModeArchiveConductor && !hasOwnStrategy) {
                letSleep(agents, "Archive", () -> new AconnArchiveSleep(conductor, hasSleepingDriver));
            }
        }
        return watch.newThread(runner);
    }

    /** False if this jar or this Java lacks something that the strategy needs. Aeron's own then stays. */
    private static boolean letSleep(AgentRunner runner, String agent, Supplier<AconnSleep> strategy) {
        try {
            requireOwnAeron();
            AconnFields.set(AgentRunner.class, runner, "idleStrategy", strategy.get());
            return true;
        } catch (LinkageError error) {
            say("with this jar and this Java, the " + agent + " polls for work and cannot sleep: " + words(error));
            return false;
        }
    }

    /** Throws a {@link LinkageError} unless the jar is of the minor version whose private fields these classes know. */
    static void requireOwnAeron() {
        // The constants are compiled in, and the fields are those of the jar that runs.
        if (!AconnFields.get(AeronVersion.class, null, "MINOR_VERSION").equals(AeronVersion.MINOR_VERSION)) {
            throw new LinkageError("it needs Aeron " + AeronVersion.VERSION);
        }
    }

    private static void guard(ArchiveConductor conductor) {
        String secret = System.getenv("ACONN_ARCHIVE_SECRET_BASE64");
        try {
            byte[] bytes = secret == null ? null : Base64.getDecoder().decode(secret);
            AconnGuard.install(conductor, bytes, new AconnRights(conductor, secret != null));
        } catch (LinkageError error) {
            throw new AconnFailure(USAGE, "its UDP port cannot be guarded with this jar. Use Aeron 1.49.3, or --open");
        }
    }

    /** Aeron maps these files sparse, so on a full disk its thread would die of a fault as it logged an error. */
    static void giveStorage(File file) {
        byte[] page = new byte[PAGE];
        byte[] zeros = new byte[PAGE];
        try (RandomAccessFile pages = new RandomAccessFile(file, "rw")) {
            for (long offset = 0; offset + PAGE <= pages.length(); offset += PAGE) {
                pages.readFully(page);
                if (Arrays.equals(page, zeros)) {
                    pages.seek(offset);
                    pages.write(zeros);
                }
            }
        } catch (IOException error) {
            // It runs all the same, so that recordings can be purged.
            say("cannot set room aside for " + file + ": " + words(error));
        }
    }

    static void releaseStartLock() throws IOException {
        inherited(Integer.getInteger("aconn.start.lock")).close();
    }

    private void announce() throws IOException {
        releaseStartLock();
        String udp = context.controlChannelEnabled() ? ", requests on " + context.controlChannel() : "";
        say("the Archive is ready: recordings in " + context.archiveDir() + ", media driver in "
                + context.aeronDirectoryName() + udp);
        tellSystemd();
    }

    static void tellSystemd() {
        Integer socket = Integer.getInteger("aconn.systemd.socket");
        if (socket != null) {
            try (FileOutputStream systemd = inherited(socket)) {
                systemd.write("READY=1".getBytes(StandardCharsets.US_ASCII));
            } catch (IOException error) {
                say("cannot tell systemd of the start: " + words(error));
            }
        }
    }

    private static FileOutputStream inherited(int number) {
        return new FileOutputStream(AconnFields.descriptor(number));
    }

    /** False if it failed, or was not over in time. */
    private static boolean close(AutoCloseable servers, long millis) throws InterruptedException {
        CountDownLatch closed = new CountDownLatch(1);
        Thread closer = new Thread(() -> {
            try {
                servers.close();
                closed.countDown();
            } catch (Exception error) {
                say("as it shut down: " + words(error));
            }
        });
        closer.start();
        closer.join(millis);
        return closed.getCount() == 0;
    }

    static AconnFailure explainStart(Throwable error) {
        if (error instanceof AconnFailure failure) {
            return failure;
        } else if (error instanceof InternalError) {
            return AconnWatch.memoryFault();
        }
        boolean isWrongSetting = error instanceof ConfigurationException
                || error instanceof IllegalArgumentException
                || error instanceof ReflectiveOperationException;
        boolean isRefusal = error instanceof AeronException;
        return new AconnFailure(isWrongSetting ? USAGE : isRefusal ? UNREACHABLE : FAILED, words(error));
    }
}

package aconn;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.function.Supplier;

/** The kinds of thread that this JDK has. */
enum Threads {
    PLATFORM,
    VIRTUAL;

    static Threads[] available() {
        return Runtime.version().feature() < 21 ? new Threads[] {PLATFORM} : values();
    }

    <T> CompletableFuture<T> start(Supplier<T> task) {
        Executor executor = this == PLATFORM ? command -> new Thread(command).start() : Threads::startVirtual;
        return CompletableFuture.supplyAsync(task, executor);
    }

    /** By reflection, because the tests are compiled for JDK 17. */
    private static void startVirtual(Runnable command) {
        try {
            Thread.class.getMethod("startVirtualThread", Runnable.class).invoke(null, command);
        } catch (ReflectiveOperationException e) {
            throw new IllegalStateException(e);
        }
    }
}

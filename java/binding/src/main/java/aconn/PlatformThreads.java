package aconn;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionException;
import java.util.function.Supplier;

/** The binding's own threads. None is pooled, since an idle one would keep the class loader alive. */
final class PlatformThreads {
    /** Null before JDK 21. */
    private static final MethodHandle IS_VIRTUAL = findIsVirtual();

    private PlatformThreads() {}

    private static MethodHandle findIsVirtual() {
        try {
            return MethodHandles.publicLookup()
                    .findVirtual(Thread.class, "isVirtual", MethodType.methodType(boolean.class));
        } catch (ReflectiveOperationException noVirtualThreads) {
            return null;
        }
    }

    static boolean isCallerVirtual() {
        try {
            return IS_VIRTUAL != null && (boolean) IS_VIRTUAL.invokeExact(Thread.currentThread());
        } catch (Throwable e) {
            throw Unchecked.rethrow(e);
        }
    }

    /** A daemon, not yet started. It may outlive the deployment that makes it, so it inherits nothing from that. */
    static Thread create(String job, Runnable task) {
        Thread thread = new Thread(null, task, Library.NAME + "-" + job, 0, false);
        thread.setDaemon(true);
        thread.setContextClassLoader(PlatformThreads.class.getClassLoader());
        return thread;
    }

    /**
     * Makes a call that may wait in native code, where a virtual thread would keep its carrier. Such a caller parks
     * while a platform thread makes the call. As with any other caller, an interrupt does not end it.
     */
    static <T> T call(Supplier<T> call) {
        if (!isCallerVirtual()) {
            return call.get();
        }
        try {
            return CompletableFuture.supplyAsync(call, task -> create("call", task).start()).join();
        } catch (CompletionException e) {
            Throwable cause = e.getCause();
            throw Unchecked.rethrow(cause instanceof ConnectorException ? cause.fillInStackTrace() : cause);
        }
    }
}

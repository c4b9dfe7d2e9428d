package aconn;

import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.function.Supplier;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

class GateTest {
    private static final int PASSES = 2000;

    private int count;

    @BeforeAll
    static void loadTheLibrary() {
        Library.backend();
    }

    private void pass(Gate gate, int times) {
        for (int i = 0; i < times; i++) {
            Gate.Lease lease = gate.enter();
            count++;
            gate.leave(lease);
        }
    }

    /** Its stack cannot be walked, so nothing can take that for a barrier. */
    private static CompletableFuture<Void> inThread(Runnable task) {
        return CompletableFuture.runAsync(task, command -> new Thread(command) {
            @Override
            public StackTraceElement[] getStackTrace() {
                throw new UnsupportedOperationException();
            }
        }.start());
    }

    private void assertTakesTurns(Supplier<Gate> gates) {
        for (int round = 1; round <= 200; round++) {
            Gate gate = gates.get();
            CountDownLatch entered = new CountDownLatch(1);
            CompletableFuture<Void> other = inThread(() -> {
                pass(gate, 1);
                entered.countDown();
                pass(gate, PASSES - 1);
            });
            try {
                entered.await();
            } catch (InterruptedException e) {
                throw new AssertionError(e);
            }
            pass(gate, PASSES);
            other.join();
            gate.close();
            assertEquals(round * 2 * PASSES, count);
        }
    }

    @Test
    void threadsTakeTurnsWithTheKernelsBarrier() {
        assertTrue(Jni.membarrier());
        assertTakesTurns(Gate::new);
    }

    @Test
    void threadsTakeTurnsWithNoBarrier() {
        assertTakesTurns(() -> new Gate(null));
    }

    @Test
    void onlyAChangeOfThreadCostsABarrier() {
        AtomicInteger barriers = new AtomicInteger();
        Gate gate = new Gate(() -> barriers.incrementAndGet() > 0);
        pass(gate, PASSES);
        assertEquals(0, barriers.get());
        inThread(() -> pass(gate, PASSES)).join();
        assertEquals(1, barriers.get());
    }

    @Test
    void aBarrierThatIsRefusedLaterLetsNoOtherThreadInUntilTheHolderHasYielded() {
        Gate gate = new Gate(() -> false);
        pass(gate, 1);
        inThread(() -> {
            String refusal = assertThrows(IllegalStateException.class, gate::enter).getMessage();
            assertTrue(refusal.contains("membarrier"), refusal);
        }).join();
        pass(gate, 1);
        inThread(() -> pass(gate, 1)).join();
        assertEquals(3, count);
    }
}

package aconn.mongoose;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.IntStream;

/** What a feed's handlers have given to sinks. A token waits here until those have confirmed all before it. */
final class Outputs {
    /** With more, every second one is let go. A reader that has paused can keep any number waiting. */
    private static final int MAX_WAITING_TOKENS = 256;

    /** The feed's messages in one outbox, which writes these numbers. */
    final class Account {
        private final Outbox outbox;
        private volatile long last;
        private volatile long firstDropped = Long.MAX_VALUE;

        private Account(Outbox outbox) {
            this.outbox = outbox;
        }

        void noteKept(long number) {
            last = number;
        }

        void noteDropped(long number, String cause) {
            firstDropped = Math.min(firstDropped, number);
            onDrop.accept(cause);
        }

        private boolean isConfirmedUpTo(long number) {
            // In this order: a drop is noted before it counts as settled.
            return outbox.settled() >= number && firstDropped > number;
        }
    }

    /** @param numbers the last message before the token, in each account that there was */
    private record Waiting(Mark mark, long[] numbers) {}

    private final Consumer<String> onDrop;

    /** It only grows. */
    private final List<Account> accounts = new CopyOnWriteArrayList<>();

    private final List<Waiting> waiting = new ArrayList<>();
    private Mark confirmed;

    Outputs(Consumer<String> onDrop) {
        this.onDrop = onDrop;
    }

    Account accountIn(Outbox outbox) {
        for (int index = 0; index < accounts.size(); index++) {
            if (accounts.get(index).outbox == outbox) {
                return accounts.get(index);
            }
        }
        return open(outbox);
    }

    private synchronized Account open(Outbox outbox) {
        if (accounts.stream().noneMatch(account -> account.outbox == outbox)) {
            accounts.add(new Account(outbox));
        }
        return accountIn(outbox);
    }

    /** Whether a sink has messages that it could not send yet. */
    boolean isBackedUp() {
        for (int index = 0; index < accounts.size(); index++) {
            if (accounts.get(index).outbox.hasUnsent()) {
                return true;
            }
        }
        return false;
    }

    /** Every handler has returned from the events before this token. */
    synchronized void noteHandled(Mark mark) {
        if (waiting.size() == MAX_WAITING_TOKENS) {
            for (int index = 1; index < waiting.size(); index++) {
                waiting.remove(index);
            }
        }
        long[] numbers = new long[accounts.size()];
        Arrays.setAll(numbers, index -> accounts.get(index).last);
        waiting.add(new Waiting(mark, numbers));
    }

    /** The last token before which all is handled and confirmed, or null. */
    String confirmedToken() {
        Mark mark = confirmedMark();
        return mark == null ? null : mark.token();
    }

    boolean hasConfirmed(Mark mark) {
        Mark last = confirmedMark();
        return last != null && last.number() >= mark.number();
    }

    private synchronized Mark confirmedMark() {
        while (!waiting.isEmpty() && isConfirmed(waiting.getFirst())) {
            confirmed = waiting.removeFirst().mark();
        }
        return confirmed;
    }

    private boolean isConfirmed(Waiting token) {
        long[] numbers = token.numbers();
        return IntStream.range(0, numbers.length)
                .allMatch(index -> accounts.get(index).isConfirmedUpTo(numbers[index]));
    }

    /** Gives the sinks a moment, so that a stop leaves less to be sent again. */
    void awaitAtStop() {
        accounts.forEach(account -> account.outbox.awaitAtStop(account.last));
    }
}

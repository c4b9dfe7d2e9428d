package aconn.mongoose;

import aconn.Status;

/** What a sink knows of one thread's messages. {@code accept} has no result, so a flush or a receipt must tell. */
final class Caller {
    /** The receipt of a message that was dropped. */
    static final long DROPPED = -1;

    private final Thread thread = Thread.currentThread();

    /** The last life that took a message of its own, not counting those that went through the outbox. */
    Life life;

    /** Whether {@link #life} has messages of this thread's that no flush has answered for. */
    boolean isUnflushed;

    /** Of its last message, if that was dropped or went through the outbox. Otherwise 0, and {@link #life} has it. */
    long receipt;

    /** Whether one of its messages was dropped or lost since a flush last said so. The outbox's thread sets it too. */
    volatile boolean hasLoss;

    /** Why this thread last dropped a message. */
    Status whyDropped;

    /** Whether it is in an {@code offer}, whose result tells of a drop, so that no flush need. */
    boolean isToldOfDrops;

    void noteSent(Life taker) {
        answerForEndedLife(taker);
        life = taker;
        isUnflushed = true;
        receipt = 0;
    }

    /** Whether this is the calling thread's, and {@link #noteSent} would change nothing. */
    boolean isSendingTo(Life taker) {
        return thread == Thread.currentThread() && life == taker && isUnflushed && receipt == 0;
    }

    /** What a life before {@code current} did not deliver is a loss that no handle will report. */
    void answerForEndedLife(Life current) {
        if (isUnflushed && life != current) {
            isUnflushed = false;
            if (life.verdictOfClose() != Life.Verdict.CONFIRMED) {
                hasLoss = true;
            }
        }
    }

    boolean takeLoss() {
        if (!hasLoss) {
            return false;
        }
        hasLoss = false;
        return true;
    }
}

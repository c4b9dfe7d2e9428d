package io.aeron.archive;

import org.agrona.concurrent.IdleStrategy;

/** An idle strategy that does one thing whenever there was no work. */
record MemberIdle(Runnable meanwhile) implements IdleStrategy {
    @Override
    public void idle(int workCount) {
        if (workCount <= 0) {
            meanwhile.run();
        }
    }

    @Override
    public void idle() {
        meanwhile.run();
    }

    @Override
    public void reset() {}
}

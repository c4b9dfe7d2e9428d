package aconn.bench;

import io.aeron.Aeron;
import io.aeron.ExclusivePublication;
import io.aeron.FragmentAssembler;
import io.aeron.Subscription;
import io.aeron.logbuffer.Header;
import java.nio.ByteBuffer;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;

/** Aeron's Java client: an exclusive publication, and a subscription with a fragment assembler. */
final class AeronPeer {
    private AeronPeer() {}

    static final class Out implements Sender {
        private final ExclusivePublication publication;
        private final UnsafeBuffer message;
        private final int size;

        Out(Aeron aeron, Run run, int streamId) {
            publication = aeron.addExclusivePublication(run.channel(), streamId);
            size = run.size();
            message = new UnsafeBuffer(ByteBuffer.allocateDirect(size + 256).alignedSlice(64));
        }

        @Override
        public int send(long first, int count) {
            for (int sent = 0; sent < count; sent++) {
                message.putLong(0, first + sent);
                if (publication.offer(message, 0, size) < 0) {
                    return sent;
                }
            }
            return count;
        }

        @Override
        public boolean isConnected() {
            return publication.isConnected();
        }

        @Override
        public void close() {
            publication.close();
        }
    }

    static final class In extends Receiver {
        private final Subscription subscription;
        private final FragmentAssembler assembler;

        /** Kept, so that the JIT compiler cannot do without the copy. */
        byte[] lastCopy;

        In(Aeron aeron, Run run, int streamId, boolean copies) {
            subscription = aeron.addSubscription(run.channel(), streamId);
            assembler = new FragmentAssembler(copies ? this::copyAndRead : this::read);
        }

        private void read(DirectBuffer buffer, int offset, int length, Header header) {
            long words = 0;
            for (int at = STRIDE; at <= length - Long.BYTES; at += STRIDE) {
                words += buffer.getLong(offset + at);
            }
            check(buffer.getLong(offset), words);
        }

        private void copyAndRead(DirectBuffer buffer, int offset, int length, Header header) {
            byte[] copy = new byte[length];
            buffer.getBytes(offset, copy);
            lastCopy = copy;
            long words = 0;
            for (int at = STRIDE; at <= length - Long.BYTES; at += STRIDE) {
                words += Words.get(copy, at);
            }
            check(Words.get(copy, 0), words);
        }

        @Override
        int poll() {
            return subscription.poll(assembler, Run.FRAGMENT_LIMIT);
        }

        @Override
        void close() {
            subscription.close();
        }
    }
}

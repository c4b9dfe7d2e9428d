package io.aeron.archive;

import io.aeron.archive.codecs.CatalogHeaderDecoder;
import java.io.File;
import java.io.IOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.channels.FileChannel;

/** Copies the catalogue's next recording id to the host's tally, by which {@code restore.rs} tells a rollback. */
final class AconnTally {
    private final FileChannel catalogue;
    /** Null if the host has none. */
    private final FileChannel tally;

    private final ByteBuffer nextId = ByteBuffer.allocate(Long.BYTES).order(ByteOrder.LITTLE_ENDIAN);
    private long highest;

    AconnTally(File catalogue, FileChannel tally) throws IOException {
        this.catalogue = FileChannel.open(catalogue.toPath());
        this.tally = tally;
    }

    void update() {
        try {
            catalogue.read(nextId.clear(), CatalogHeaderDecoder.nextRecordingIdEncodingOffset());
            if (tally != null && !nextId.hasRemaining() && nextId.getLong(0) > highest) {
                tally.write(nextId.flip(), 0);
                highest = nextId.getLong(0);
            }
        } catch (IOException error) {
            // Recording matters more than the tally, and the next call tries again.
        }
    }
}

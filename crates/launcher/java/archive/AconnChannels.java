package io.aeron.archive;

import static io.aeron.archive.AconnFailure.FAILED;
import static io.aeron.archive.AconnFailure.say;
import static io.aeron.archive.AconnFailure.words;
import static java.nio.file.StandardOpenOption.CREATE;
import static java.nio.file.StandardOpenOption.TRUNCATE_EXISTING;
import static java.nio.file.StandardOpenOption.WRITE;

import io.aeron.FragmentAssembler;
import io.aeron.archive.codecs.CatalogHeaderDecoder;
import io.aeron.archive.codecs.MessageHeaderDecoder;
import io.aeron.archive.codecs.UpdateChannelRequestDecoder;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.MappedByteBuffer;
import java.nio.channels.FileChannel;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.Map;
import org.agrona.DirectBuffer;

/**
 * Makes a change of a recording's channel happen wholly or not at all, on the conductor's thread.
 *
 * <p>For a longer channel Aeron moves all later entries of its catalogue in place, and a death in that move would lose
 * them. So they are first saved in a file, from which {@code catalogue.rs} puts them back.
 */
final class AconnChannels implements FragmentHandler {
    private final FragmentHandler next;
    private final Catalog catalog;
    /** Aeron's {@code SessionInfo} records, by session id. */
    private final Map<?, ?> sessions;

    private final Path undo;
    private final Path draft;
    private final MessageHeaderDecoder messageHeader = new MessageHeaderDecoder();

    private AconnChannels(ArchiveConductor conductor, Object adapter, Path directory) {
        Object assembler = AconnFields.get(ControlSessionAdapter.class, adapter, "fragmentAssembler");
        next = ((FragmentAssembler) assembler).delegate();
        catalog = (Catalog) AconnFields.get(ArchiveConductor.class, conductor, "catalog");
        sessions = (Map<?, ?>) AconnFields.get(ControlSessionAdapter.class, adapter, "controlSessionByIdMap");
        undo = directory.resolve("aconn.undo");
        draft = directory.resolve("aconn.undo.new");
    }

    /** Call it after {@link AconnGuard#install}. It does nothing with a jar that cannot change channels. */
    static void install(ArchiveConductor conductor, Path directory) {
        if (Archive.class.getResource("UpdateChannelSession.class") != null) {
            Object adapter = AconnFields.get(ArchiveConductor.class, conductor, "controlSessionAdapter");
            FragmentAssembler assembler = new FragmentAssembler(new AconnChannels(conductor, adapter, directory));
            AconnFields.set(ControlSessionAdapter.class, adapter, "fragmentAssembler", assembler);
        }
    }

    @Override
    public void onFragment(DirectBuffer buffer, int offset, int length, Header header) {
        next.onFragment(buffer, offset, length, header);
        if (length < MessageHeaderDecoder.ENCODED_LENGTH + Long.BYTES
                || messageHeader.wrap(buffer, offset).templateId() != UpdateChannelRequestDecoder.TEMPLATE_ID) {
            return;
        }
        long sessionId = buffer.getLong(offset + MessageHeaderDecoder.ENCODED_LENGTH, ByteOrder.LITTLE_ENDIAN);
        Object info = sessions.get(sessionId);
        if (info == null) {
            return;
        }
        Object session = AconnFields.get(info.getClass(), info, "controlSession");
        Object queued = AconnFields.get(ControlSession.class, session, "activeListing");
        // Aeron has only queued the change, unless it was refused.
        if (queued instanceof UpdateChannelSession change && !change.isDone()) {
            carryOut(change, length);
        }
    }

    private void carryOut(UpdateChannelSession change, int requestLength) {
        int start = catalog.recordingDescriptorOffset((Long) AconnFields.get(change.getClass(), change, "recordingId"));
        int end = (Integer) AconnFields.get(Catalog.class, catalog, "nextRecordingDescriptorOffset");
        if (start < 0) {
            return;
        }
        try {
            // An entry holds the channel twice at most, and the room that it grows into must be blank again.
            save(start, end, 2 * requestLength + 4 * catalog.alignment());
        } catch (IOException | UncheckedIOException error) {
            // A full disk is what a purge has to mend.
            draft.toFile().delete();
            say("a channel is changed with no copy of the catalogue to fall back on: " + words(error));
        }
        // With no valid entry behind this one, Aeron would write over the purged ones instead of moving them.
        long unusedId = catalog.nextRecordingId();
        catalog.index().add(unusedId, end);
        try {
            change.doWork();
        } finally {
            catalog.index().remove(unusedId);
            discard();
            // The session's next request may be read before Aeron closes this, and would be refused.
            change.close();
        }
    }

    private MappedByteBuffer mapping() {
        return (MappedByteBuffer) AconnFields.get(Catalog.class, catalog, "catalogByteBuffer");
    }

    private void save(int start, int end, int growth) throws IOException {
        ByteBuffer[] parts = {
            ByteBuffer.allocate(Long.BYTES).order(ByteOrder.LITTLE_ENDIAN).putLong(0, start),
            mapping().slice(0, CatalogHeaderDecoder.BLOCK_LENGTH),
            mapping().slice(start, end - start),
            ByteBuffer.allocate(growth)
        };
        try (FileChannel file = FileChannel.open(draft, CREATE, TRUNCATE_EXISTING, WRITE)) {
            while (parts[parts.length - 1].hasRemaining()) {
                file.write(parts);
            }
            file.force(false);
        }
        // The header must be on the disk as it was saved, even if the Archive does not sync.
        mapping().force();
        Files.move(draft, undo, StandardCopyOption.ATOMIC_MOVE);
        syncDirectory();
    }

    private void discard() {
        try {
            if (Files.exists(undo)) {
                mapping().force();
                Files.delete(undo);
                syncDirectory();
            }
        } catch (IOException | UncheckedIOException error) {
            // The next start would undo whatever else the Archive did from here on.
            say("the Archive has stopped: it cannot remove " + undo + ": " + words(error));
            Runtime.getRuntime().halt(FAILED);
        }
    }

    private void syncDirectory() throws IOException {
        try (FileChannel directory = FileChannel.open(undo.toAbsolutePath().getParent())) {
            directory.force(true);
        }
    }
}

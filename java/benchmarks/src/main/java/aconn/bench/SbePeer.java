package aconn.bench;

import io.aeron.Aeron;
import io.aeron.Subscription;
import io.aeron.archive.client.AeronArchive;
import io.aeron.logbuffer.FragmentHandler;
import io.aeron.logbuffer.Header;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.agrona.DirectBuffer;
import uk.co.real_logic.sbe.SbeTool;
import uk.co.real_logic.sbe.ir.Encoding;
import uk.co.real_logic.sbe.ir.Ir;
import uk.co.real_logic.sbe.ir.Token;
import uk.co.real_logic.sbe.otf.AbstractTokenListener;
import uk.co.real_logic.sbe.otf.OtfHeaderDecoder;
import uk.co.real_logic.sbe.otf.OtfMessageDecoder;
import uk.co.real_logic.sbe.otf.Types;
import uk.co.real_logic.sbe.xml.IrGenerator;

/**
 * Aeron's Archive client, with sbe-tool's on-the-fly decoder. It puts each value in a column of longs, and reuses the
 * columns for each batch. So it makes no object, checks no value, and keeps nothing.
 */
final class SbePeer extends AbstractTokenListener implements FragmentHandler {
    private static final String SCHEMA = "benches/python/quotes.xml";
    private static final int COLUMNS = 16;
    private static final int BATCH_ROWS = 10_000;
    private static final long PATIENCE_NANOS = TimeUnit.MINUTES.toNanos(2);

    private final Ir ir;
    private final OtfHeaderDecoder header;
    private final long[][] columns = new long[COLUMNS][BATCH_ROWS];
    private int column;
    private int row;
    private long count;

    private SbePeer() {
        try {
            ir = new IrGenerator().generate(SbeTool.parseSchema(SCHEMA));
        } catch (Exception e) {
            throw new IllegalStateException("cannot read " + SCHEMA, e);
        }
        header = new OtfHeaderDecoder(ir.headerStructure());
    }

    /** The run's length is the number of messages in its recording. It is timed from the first. */
    static String replay(Aeron aeron, Run run) {
        SbePeer peer = new SbePeer();
        AeronArchive.Context context = new AeronArchive.Context()
                .aeron(aeron)
                .controlRequestChannel("aeron:ipc?term-length=64k")
                .controlResponseChannel("aeron:ipc");
        try (AeronArchive archive = AeronArchive.connect(context);
                Subscription replay = archive.replay(
                        recordingId(archive, run), 0, Long.MAX_VALUE, "aeron:ipc", run.streamId() + 1)) {
            peer.readUntil(replay, 1);
            long began = System.nanoTime();
            peer.readUntil(replay, run.millis());
            return "{\"rate\": " + run.millis() * 1_000_000_000L / (System.nanoTime() - began) + "}";
        }
    }

    private static long recordingId(AeronArchive archive, Run run) {
        long[] found = {Aeron.NULL_VALUE};
        archive.listRecordingsForUri(0, 1, "aeron:ipc", run.streamId(),
                (controlSession, correlation, id, startTime, stopTime, start, stop, initialTerm, segmentLength,
                        termLength, mtu, session, stream, stripped, original, source) -> found[0] = id);
        return found[0];
    }

    private void readUntil(Subscription replay, long wanted) {
        long began = System.nanoTime();
        while (count < wanted) {
            if (replay.poll(this, Run.FRAGMENT_LIMIT) == 0) {
                if (System.nanoTime() - began > PATIENCE_NANOS) {
                    throw new IllegalStateException("the replay stopped after " + count + " messages");
                }
                Thread.yield();
            }
        }
    }

    @Override
    public void onFragment(DirectBuffer buffer, int offset, int length, Header frame) {
        column = 0;
        put(frame.position());
        put(frame.sessionId());
        put(frame.reservedValue());
        OtfMessageDecoder.decode(
                buffer,
                offset + header.encodedLength(),
                header.getSchemaVersion(buffer, offset),
                header.getBlockLength(buffer, offset),
                ir.getMessage(header.getTemplateId(buffer, offset)),
                this);
        if (columns[3][row] != count++) {
            throw new IllegalStateException("messages were lost or out of order");
        }
        row = row + 1 == BATCH_ROWS ? 0 : row + 1;
    }

    private void put(long value) {
        columns[column++][row] = value;
    }

    @Override
    public void onEncoding(Token field, DirectBuffer buffer, int index, Token type, int version) {
        Encoding encoding = type.encoding();
        if (!type.isConstantEncoding()) {
            // The schema's one double and its one text each have eight bytes.
            put(type.encodedLength() == Long.BYTES
                    ? buffer.getLong(index, encoding.byteOrder())
                    : Types.getLong(buffer, index, encoding));
        }
    }

    @Override
    public void onEnum(Token field, DirectBuffer buffer, int index, List<Token> tokens, int from, int to, int version) {
        put(Types.getLong(buffer, index, tokens.get(from + 1).encoding()));
    }

    @Override
    public void onBitSet(Token field, DirectBuffer buffer, int index, List<Token> tokens, int from, int to, int version) {
        put(Types.getLong(buffer, index, tokens.get(from + 1).encoding()));
    }
}

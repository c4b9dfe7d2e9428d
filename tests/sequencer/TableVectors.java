package io.aeron.archive;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.HexFormat;
import org.agrona.concurrent.UnsafeBuffer;

/** Runs the service's table through files of vectors, and prints how many lines agreed. It throws at one that does not. */
public final class TableVectors {
    private static final int MAX_ENVELOPE = 1_048_544;
    private static final HexFormat HEX = HexFormat.of();

    private SequencerTable table;

    public static void main(String[] files) throws Exception {
        TableVectors vectors = new TableVectors();
        int count = 0;
        for (String file : files) {
            for (String line : Files.readAllLines(Path.of(file))) {
                if (!line.isBlank() && !line.startsWith("#")) {
                    vectors.follow(line.split(" "));
                    count++;
                }
            }
        }
        System.out.println(count);
    }

    private void follow(String[] words) {
        switch (words[0]) {
            case "reset" -> table = new SequencerTable(MAX_ENVELOPE);
            case "restore" -> {
                table = new SequencerTable(MAX_ENVELOPE);
                table.restore(HEX.parseHex(words[1]));
            }
            case "table" -> expect(words, words[1], HEX.formatHex(table.snapshot()));
            case "apply" -> expect(words, words[2], apply(HEX.parseHex(words[1].replace("-", ""))));
            case "crowd" -> {
                for (int index = 1; index <= Integer.parseInt(words[2]); index++) {
                    byte[] name = (words[1].equals("named") ? "" + index : "").getBytes(StandardCharsets.US_ASCII);
                    ByteBuffer claim = ByteBuffer.allocate(34 + name.length).order(ByteOrder.LITTLE_ENDIAN);
                    claim.putLong(SequencerTable.head(1)).putLong(1_000_000 + index).putInt(1).putInt(0).putLong(0);
                    apply(claim.put((byte) name.length).put((byte) 0).put(name).array());
                }
            }
            default -> throw new IllegalArgumentException(words[0]);
        }
    }

    private String apply(byte[] payload) {
        // In the log a payload is never at the start of its buffer.
        UnsafeBuffer buffer = new UnsafeBuffer(new byte[64 + payload.length]);
        buffer.putBytes(64, payload);
        return table.apply(buffer, 64, payload.length) ? HEX.formatHex(table.reply.byteArray()) : "-";
    }

    private static void expect(String[] line, String expected, String found) {
        if (!expected.equals(found)) {
            throw new AssertionError(String.join(" ", line) + " gave " + found);
        }
    }
}

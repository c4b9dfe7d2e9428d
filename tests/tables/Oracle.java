import java.io.PrintStream;
import java.math.BigDecimal;
import java.math.BigInteger;
import java.nio.ByteOrder;
import java.nio.charset.Charset;
import java.nio.charset.StandardCharsets;
import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.Comparator;
import java.util.Deque;
import java.util.HexFormat;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.Collectors;
import org.agrona.DirectBuffer;
import org.agrona.concurrent.UnsafeBuffer;
import uk.co.real_logic.sbe.PrimitiveType;
import uk.co.real_logic.sbe.PrimitiveValue;
import uk.co.real_logic.sbe.SbeTool;
import uk.co.real_logic.sbe.ir.Encoding;
import uk.co.real_logic.sbe.ir.Ir;
import uk.co.real_logic.sbe.ir.Signal;
import uk.co.real_logic.sbe.ir.Token;
import uk.co.real_logic.sbe.otf.AbstractTokenListener;
import uk.co.real_logic.sbe.otf.OtfHeaderDecoder;
import uk.co.real_logic.sbe.otf.OtfMessageDecoder;
import uk.co.real_logic.sbe.otf.Types;
import uk.co.real_logic.sbe.xml.IrGenerator;

/**
 * Takes pairs of schemas. It makes random messages by sbe-tool's layout of the first, and decodes them with sbe-tool by the
 * second. Each line has the pair's number, the message in hex, its template, its fields as JSON, and the same as Arrow has
 * them.
 */
public class Oracle {
    static final int MESSAGES_PER_TEMPLATE = 12;

    public static void main(String[] paths) throws Exception {
        System.setProperty(SbeTool.XINCLUDE_AWARE, "true");
        System.setProperty(SbeTool.VALIDATION_STOP_ON_ERROR, "true");
        var out = new PrintStream(System.out, false, StandardCharsets.UTF_8);
        var schemas = new LinkedHashMap<String, Ir>();
        for (String path : paths) {
            if (!schemas.containsKey(path)) schemas.put(path, new IrGenerator().generate(SbeTool.parseSchema(path)));
        }
        for (int pair = 0; pair < paths.length / 2; pair++) {
            Ir writer = schemas.get(paths[2 * pair]), reader = schemas.get(paths[2 * pair + 1]);
            var encoder = new Encoder(writer, new Random(pair));
            var templates = new ArrayList<>(writer.messages());
            templates.removeIf(tokens -> reader.getMessage(tokens.get(0).id()) == null);
            templates.sort(Comparator.comparing(tokens -> tokens.get(0).id()));
            for (int round = 0; round < MESSAGES_PER_TEMPLATE; round++) {
                for (List<Token> tokens : templates) {
                    byte[] message = encoder.encode(tokens);
                    String name = reader.getMessage(tokens.get(0).id()).get(0).name();
                    out.println(String.join("\t", "" + pair, HexFormat.of().formatHex(message), name,
                        Decoder.decode(reader, message, false), Decoder.decode(reader, message, true)));
                }
            }
        }
        out.flush();
    }

    static boolean isText(Encoding encoding) {
        return encoding.primitiveType() == PrimitiveType.CHAR || encoding.characterEncoding() != null;
    }

    static Charset charsetOf(Encoding encoding) {
        return encoding.characterEncoding() == null ? StandardCharsets.US_ASCII : Charset.forName(encoding.characterEncoding());
    }

    static long nullOf(Token enumeration) {
        return enumeration.encoding().applicableNullValue().longValue();
    }

    static class Encoder {
        final Ir ir;
        final Random random;
        final UnsafeBuffer buffer = new UnsafeBuffer(new byte[1 << 20]);
        int end;

        Encoder(Ir ir, Random random) {
            this.ir = ir;
            this.random = random;
        }

        byte[] encode(List<Token> tokens) {
            end = 0;
            Token message = tokens.get(0);
            header(ir.headerStructure().tokens(), Map.of(
                "blockLength", message.encodedLength(), "templateId", message.id(), "schemaId", ir.id(), "version", ir.version()));
            body(tokens.subList(1, tokens.size() - 1), message.encodedLength());
            return Arrays.copyOf(buffer.byteArray(), end);
        }

        /** Padding holds anything. */
        int reserve(int length) {
            for (int index = 0; index < length; index++) buffer.putByte(end + index, (byte) random.nextInt());
            end += length;
            return end - length;
        }

        void header(List<Token> tokens, Map<String, Integer> values) {
            int start = reserve(tokens.get(0).encodedLength());
            for (Token member : tokens.subList(1, tokens.get(0).componentTokenCount() - 1)) {
                put(start + member.offset(), member.encoding().primitiveType(), values.getOrDefault(member.name(), 0));
            }
        }

        void body(List<Token> tokens, int blockLength) {
            int block = reserve(blockLength);
            for (int index = 0; index < tokens.size(); index += tokens.get(index).componentTokenCount()) {
                Token first = tokens.get(index);
                List<Token> inner = tokens.subList(index + 1, index + first.componentTokenCount() - 1);
                if (first.signal() == Signal.BEGIN_GROUP) {
                    int count = random.nextInt(4);
                    header(inner, Map.of("blockLength", first.encodedLength(), "numInGroup", count));
                    while (count-- > 0) body(inner.subList(inner.get(0).componentTokenCount(), inner.size()), first.encodedLength());
                } else if (first.signal() == Signal.BEGIN_VAR_DATA) {
                    Token length = inner.get(1), data = inner.get(2);
                    byte[] bytes = isText(data.encoding()) ? text(data.encoding(), 30) : new byte[random.nextInt(20)];
                    if (!isText(data.encoding())) random.nextBytes(bytes);
                    put(reserve(data.offset()) + length.offset(), length.encoding().primitiveType(), bytes.length);
                    buffer.putBytes(reserve(bytes.length), bytes);
                } else if (!first.isConstantEncoding()) {
                    value(inner, block);
                }
            }
        }

        void value(List<Token> tokens, int base) {
            Token type = tokens.get(0);
            Encoding encoding = type.encoding();
            int at = base + type.offset(), count = type.componentTokenCount();
            if (type.signal() == Signal.BEGIN_COMPOSITE) {
                for (int index = 1; index < count - 1; index += tokens.get(index).componentTokenCount()) {
                    value(tokens.subList(index, count), at);
                }
            } else if (type.signal() == Signal.BEGIN_ENUM) {
                Token value = tokens.get(1 + random.nextInt(count - 1));
                boolean isNamed = value.signal() == Signal.VALID_VALUE;
                put(at, encoding.primitiveType(), isNamed ? value.encoding().constValue().longValue() : nullOf(type));
            } else if (type.signal() == Signal.ENCODING && !type.isConstantEncoding() && isText(encoding)) {
                buffer.putBytes(at, Arrays.copyOf(text(encoding, type.encodedLength()), type.encodedLength()));
            } else if (type.signal() == Signal.ENCODING) {
                for (int used = 0; used < type.encodedLength(); used += encoding.primitiveType().size()) number(at + used, encoding);
            }
        }

        void number(int at, Encoding encoding) {
            PrimitiveType type = encoding.primitiveType();
            boolean isNull = random.nextInt(4) == 0;
            double[] odd = {Double.NaN, Double.POSITIVE_INFINITY, Double.NEGATIVE_INFINITY};
            double real = random.nextInt(8) == 0 ? odd[random.nextInt(3)] : random.nextInt(-4000, 4000) / 4.0;
            if (type == PrimitiveType.FLOAT) {
                buffer.putFloat(at, (float) (isNull ? encoding.applicableNullValue().doubleValue() : real), ir.byteOrder());
            } else if (type == PrimitiveType.DOUBLE) {
                buffer.putDouble(at, isNull ? encoding.applicableNullValue().doubleValue() : real, ir.byteOrder());
            } else {
                put(at, type, isNull ? encoding.applicableNullValue().longValue() : random.nextLong() >> random.nextInt(64));
            }
        }

        byte[] text(Encoding encoding, int room) {
            Charset charset = charsetOf(encoding);
            String letters = "abXY09 \"\\\u00e9\u00ff\u20ac\u65e5", text = "";
            for (int count = random.nextInt(room + 2); count > 0; count--) {
                String longer = text + letters.charAt(random.nextInt(letters.length()));
                if (charset.newEncoder().canEncode(longer) && longer.getBytes(charset).length <= room) text = longer;
            }
            return text.getBytes(charset);
        }

        void put(int at, PrimitiveType type, long value) {
            for (int index = 0; index < type.size(); index++) {
                int place = ir.byteOrder() == ByteOrder.BIG_ENDIAN ? type.size() - 1 - index : index;
                buffer.putByte(at + place, (byte) (value >> 8 * index));
            }
        }
    }

    /** The members of an object, each as JSON. */
    static class Members extends LinkedHashMap<String, String> {
        boolean isComposite, hasWireMember, isFirstAtNull, hasConstantExponent;

        String json() {
            return entrySet().stream().map(it -> quoted(it.getKey()) + ":" + it.getValue()).collect(Collectors.joining(",", "{", "}"));
        }
    }

    static String quoted(String text) {
        return '"' + text.replace("\\", "\\\\").replace("\"", "\\\"") + '"';
    }

    static class Decoder extends AbstractTokenListener {
        final Deque<Members> objects = new ArrayDeque<>(List.of(new Members()));
        final Deque<List<String>> groups = new ArrayDeque<>();
        int version;
        boolean isArrow;

        static String decode(Ir ir, byte[] message, boolean isArrow) {
            // sbe-tool visits the fields that an older message lacks too.
            var buffer = new UnsafeBuffer(Arrays.copyOf(message, message.length + 4096));
            var header = new OtfHeaderDecoder(ir.headerStructure());
            var decoder = new Decoder();
            decoder.version = header.getSchemaVersion(buffer, 0);
            decoder.isArrow = isArrow;
            OtfMessageDecoder.decode(buffer, header.encodedLength(), decoder.version, header.getBlockLength(buffer, 0),
                ir.getMessage(header.getTemplateId(buffer, 0)), decoder);
            return decoder.objects.pop().json();
        }

        void add(Token field, Token type, String json) {
            Members object = objects.peek();
            boolean isAbsent = !object.isComposite && !field.isConstantEncoding() && field.version() > version;
            object.put(object.isComposite ? type.name() : field.name(), isAbsent ? "null" : json);
        }

        void noteWireMember(boolean isAtNull) {
            for (Members object : objects) {
                if (!object.hasWireMember) object.isFirstAtNull = isAtNull;
                object.hasWireMember = true;
            }
        }

        @Override
        public void onEncoding(Token field, DirectBuffer buffer, int at, Token type, int actingVersion) {
            Encoding encoding = type.encoding();
            if (type.isConstantEncoding()) {
                objects.peek().hasConstantExponent |= type.name().equals("exponent");
                add(field, type, constant(encoding));
            } else if (isText(encoding)) {
                byte[] bytes = new byte[type.encodedLength()];
                buffer.getBytes(at, bytes);
                String text = new String(bytes, charsetOf(encoding)).split("\0", -1)[0];
                noteWireMember(text.isEmpty());
                add(field, type, text.isEmpty() && type.isOptionalEncoding() ? "null" : quoted(text));
            } else {
                var items = new ArrayList<String>();
                for (int index = 0; index < type.arrayLength(); index++) {
                    String item = number(buffer, at + index * encoding.primitiveType().size(), encoding);
                    boolean isAtNull = item.equals(number(encoding.applicableNullValue(), encoding.primitiveType()));
                    noteWireMember(isAtNull && type.arrayLength() == 1);
                    items.add(isAtNull && type.isOptionalEncoding() ? "null" : item);
                }
                add(field, type, items.size() == 1 ? items.get(0) : "[" + String.join(",", items) + "]");
            }
        }

        static String constant(Encoding encoding) {
            PrimitiveValue value = encoding.constValue();
            if (encoding.primitiveType() != PrimitiveType.CHAR) return number(value, encoding.primitiveType());
            boolean isOne = value.representation() == PrimitiveValue.Representation.LONG;
            return quoted(isOne ? "" + (char) value.longValue() : value.toString());
        }

        static String number(DirectBuffer buffer, int at, Encoding encoding) {
            return number(switch (encoding.primitiveType()) {
                case FLOAT -> new PrimitiveValue((double) buffer.getFloat(at, encoding.byteOrder()), 4);
                case DOUBLE -> new PrimitiveValue(buffer.getDouble(at, encoding.byteOrder()), 8);
                default -> new PrimitiveValue(Types.getLong(buffer, at, encoding), 8);
            }, encoding.primitiveType());
        }

        static String number(PrimitiveValue value, PrimitiveType type) {
            return switch (type) {
                case FLOAT, DOUBLE -> Double.isFinite(value.doubleValue()) ? "" + value.doubleValue() : quoted("" + value.doubleValue());
                case UINT64 -> Long.toUnsignedString(value.longValue());
                default -> "" + value.longValue();
            };
        }

        @Override
        public void onEnum(Token field, DirectBuffer buffer, int at, List<Token> tokens, int from, int to, int actingVersion) {
            Token type = tokens.get(from);
            if (field.isConstantEncoding() && !objects.peek().isComposite) {
                add(field, type, quoted(field.encoding().constValue().toString().split("\\.")[1]));
                return;
            }
            long value = Types.getLong(buffer, at, tokens.get(from + 1).encoding());
            String json = value == nullOf(type) ? "null" : quoted("" + value);
            for (Token named : tokens.subList(from + 1, to)) {
                if (named.encoding().constValue().longValue() == value) json = quoted(named.name());
            }
            noteWireMember(json.equals("null"));
            add(field, type, json);
        }

        @Override
        public void onBitSet(Token field, DirectBuffer buffer, int at, List<Token> tokens, int from, int to, int actingVersion) {
            long bits = Types.getLong(buffer, at, tokens.get(from + 1).encoding());
            var choices = new Members();
            for (Token choice : tokens.subList(from + 1, to)) {
                choices.put(choice.name(), "" + ((bits >>> choice.encoding().constValue().longValue() & 1) == 1));
            }
            noteWireMember(false);
            add(field, tokens.get(from), choices.json());
        }

        @Override
        public void onBeginComposite(Token field, List<Token> tokens, int from, int to) {
            objects.push(new Members());
            objects.peek().isComposite = true;
        }

        @Override
        public void onEndComposite(Token field, List<Token> tokens, int from, int to) {
            Members members = objects.pop();
            boolean isDecimal = members.size() == 2 && members.containsKey("mantissa") && members.containsKey("exponent");
            String json = members.json();
            if (field.isOptionalEncoding() && !objects.peek().isComposite && members.isFirstAtNull) {
                json = "null";
            } else if (isDecimal && members.containsValue("null")) {
                json = "null";
            } else if (isDecimal && (members.hasConstantExponent || !isArrow)) {
                var mantissa = new BigInteger(members.get("mantissa"));
                int exponent = Integer.parseInt(members.get("exponent"));
                json = Math.abs(exponent) > 40 ? mantissa + "e" + exponent : new BigDecimal(mantissa, -exponent).toPlainString();
            }
            add(field, tokens.get(from), json);
        }

        @Override
        public void onGroupHeader(Token group, int count) {
            if (count == 0) add(group, group, "[]");
            else groups.push(new ArrayList<>());
        }

        @Override
        public void onBeginGroup(Token group, int index, int count) {
            objects.push(new Members());
        }

        @Override
        public void onEndGroup(Token group, int index, int count) {
            Members entry = objects.pop();
            groups.peek().add(entry.isEmpty() && isArrow ? "null" : entry.json());
            if (index == count - 1) add(group, group, "[" + String.join(",", groups.pop()) + "]");
        }

        @Override
        public void onVarData(Token field, DirectBuffer buffer, int at, int length, Token type) {
            byte[] bytes = new byte[length];
            buffer.getBytes(at, bytes);
            String charset = type.encoding().characterEncoding();
            add(field, type, quoted(charset == null ? Base64.getEncoder().encodeToString(bytes) : new String(bytes, Charset.forName(charset))));
        }
    }
}

"""Whatever is offered arrives as the right bytes and values, or is refused with nothing sent."""

import array
import asyncio
import ctypes
import mmap
import struct

import numpy
import pandas
import pytest

import aconn


def structure(fields, base=ctypes.Structure, **attributes):
    return type("Record", (base,), {**attributes, "_fields_": fields})


NAMED = structure([("name", ctypes.c_char_p)])
RECORDS = numpy.array([(1, "a"), (2, "b")], dtype=[("size", "<i8"), ("name", "O")])
REFUSED = {
    "objects": numpy.array([b"a", "b"], dtype=object),
    "a view of objects": memoryview(numpy.array([b"a"], dtype=object)),
    "records with objects": RECORDS,
    "a record with an object": RECORDS[0],
    "nested objects": numpy.zeros(1, dtype=[("outer", [("inner", "O", (2,))])]),
    "a frame's records": pandas.DataFrame({"name": ["a"]}).to_records(),
    "a selection that hides objects": RECORDS[["size"]],
    "strings of any length": numpy.array(["a"], dtype=numpy.dtypes.StringDType()),
    "datetimes": numpy.array([1], dtype="datetime64[ns]"),
    "masked": numpy.ma.array([1, 2], mask=[False, True]),
    "masked records": numpy.ma.array([(1, 2)], mask=[(False, True)], dtype="i8,i8"),
    "the masked constant": numpy.ma.masked,
    "char *": ctypes.c_char_p(b"a"),
    "wchar_t *": ctypes.c_wchar_p("a"),
    "void *": ctypes.c_void_p(1),
    "int *": ctypes.pointer(ctypes.c_int(1)),
    "py_object": ctypes.py_object(1),
    "a function": ctypes.CFUNCTYPE(None)(lambda: None),
    "pointers": (ctypes.c_char_p * 2)(),
    "a structure": NAMED(),
    "a packed structure": structure([("name", ctypes.c_char_p)], _pack_=1)(),
    "a view of a union": memoryview(structure([("name", ctypes.c_char_p)], ctypes.Union)()),
    "a derived structure": structure([("size", ctypes.c_int)], NAMED)(),
}
GRID = numpy.arange(6, dtype="<i2").reshape(2, 3)
SENT = {
    "strided": (GRID[:, ::-2], struct.pack("<4h", 2, 0, 5, 3)),
    "in Fortran order": (numpy.asfortranarray(GRID), struct.pack("<6h", *range(6))),
    "big-endian": (numpy.array([1], dtype=">i4"), b"\0\0\0\1"),
    "complex": (numpy.array([1 + 2j]), struct.pack("dd", 1, 2)),
    "a scalar": (numpy.float64(1.5), struct.pack("d", 1.5)),
    "empty": (numpy.zeros((0, 3)), b""),
    "fields with the names of pointers": (numpy.array([(1, 2)], dtype=[("OPEN", "u1"), ("z&X", "u1")]), b"\1\2"),
    "strided records": (numpy.array([(1, 2), (3, 4), (5, 6)], dtype="u1,u1")[::2], b"\1\2\5\6"),
    "with nothing masked": (numpy.ma.array([1, 2], mask=False, dtype="u1"), b"\1\2"),
    "characters": (ctypes.create_string_buffer(b"ab", 2), b"ab"),
    "a structure": (structure([("Price", ctypes.c_int16)], _pack_=1)(1), b"\1\0"),
    "a mapping": (mmap.mmap(-1, 2), b"\0\0"),
}
WAYS = {
    "offer": lambda sink, data: sink.offer(data),
    "try_offer": lambda sink, data: sink.try_offer(data),
    "offer_async": lambda sink, data: asyncio.run(sink.offer_async(data)),
    "offer_batch": lambda sink, data: sink.offer_batch([data]),
}


def is_refused(offer, *arguments):
    try:
        offer(*arguments)
    except (TypeError, ValueError, OverflowError):
        return True
    return False


@pytest.mark.parametrize("way", WAYS)
def test_a_buffer_whose_bytes_are_not_its_contents_is_refused(pair, way):
    sink, source = pair
    for name, (data, expected) in SENT.items():
        WAYS[way](sink, data)
        assert source.poll(60).data == expected, name
    assert [name for name, data in REFUSED.items() if not is_refused(WAYS[way], sink, data)] == []
    assert sink.metrics()["published_count"] == len(SENT)


def test_a_batch_is_checked_whole_before_any_of_it_is_sent(pair):
    sink, source = pair
    for messages in ([b"good", RECORDS], RECORDS, numpy.ma.array([1, 2], mask=[False, True])):
        with pytest.raises((TypeError, ValueError), match="pointers|masked") as raised:
            sink.offer_batch(messages)
        assert raised.value.accepted == 0
    for whole in (pandas.DataFrame({"name": [b"a"]}), {"name": b"a"}):
        assert is_refused(sink.offer_batch, whole)
    sink.offer_batch(numpy.array([b"a", "b"], dtype=object), numpy.array([1, 2], dtype=">u8"))
    assert [(event.data, event.value) for event in (source.poll(60), source.poll(60))] == [(b"a", 1), (b"b", 2)]
    assert sink.metrics()["published_count"] == 2


def test_values_that_are_not_int64_are_refused(pair):
    sink, _ = pair
    wrong = {
        "floats": numpy.array([1.0, 2.5]),
        "too large": numpy.array([1, 2**63], dtype=numpy.uint64),
        "datetimes": numpy.array([1, 2], dtype="datetime64[s]"),
        "durations": numpy.array([1, 2], dtype="timedelta64[s]"),
        "masked": numpy.ma.array([1, 2], mask=[False, True]),
        "missing": numpy.array([1, None]),
    }
    for name, values in wrong.items():
        assert is_refused(sink.offer_batch, [b"a", b"b"], values), name
        assert is_refused(sink.offer_columns, b"ab", numpy.arange(3), values), name
        assert name == "missing" or is_refused(sink.offer, b"a", values[1]), name
    assert sink.metrics()["published_count"] == 0


def test_columns_are_read_as_their_types_say_or_refused(pair):
    sink, source = pair
    offsets = numpy.arange(3)
    wrong = {
        "big-endian values": (b"ab", offsets, numpy.array([1, 2], dtype=">i8")),
        "big-endian offsets": (b"ab", numpy.zeros(3, dtype=">i8")),
        "unaligned values": (b"ab", offsets, memoryview(bytes(17))[1:].cast("q")),
        "pairs of offsets": (b"abcd", numpy.array([[0, 1], [2, 4]])),
        "masked offsets": (b"ab", numpy.ma.array(offsets, mask=[False, True, False])),
        "masked payloads": (numpy.ma.array([1, 2], mask=[False, True], dtype="u1"), offsets),
        "objects": (numpy.array([b"a", b"b"], dtype=object), offsets),
        "a view of pointers": (memoryview(NAMED()).cast("B"), offsets),
    }
    assert [name for name, columns in wrong.items() if not is_refused(sink.offer_columns, *columns)] == []
    sink.offer_columns(bytearray(b"ab"), array.array("q", offsets), (ctypes.c_int64 * 2)(-1, 7))
    columns = source.read_columns(2, 60)
    assert (bytes(columns.payloads), list(columns.values), sink.metrics()["published_count"]) == (b"ab", [-1, 7], 2)


def test_a_producer_is_refused_every_offer_that_has_no_values(archived):
    with aconn.Sink(**archived, record=True, producer_id="values") as sink:
        offers = [lambda way=way: way(sink, b"a") for way in WAYS.values()]
        for offer in [*offers, lambda: sink.offer_columns(b"a", numpy.arange(2))]:
            with pytest.raises(aconn.UsageError, match="needs a value"):
                offer()
        assert sink.metrics()["published_count"] == 0


@pytest.mark.parametrize("values", [{2, 1}, frozenset({2, 1}), {1: 5, 2: 6}])
def test_values_with_no_order_of_their_own_are_refused(pair, values):
    sink, _ = pair
    with pytest.raises(TypeError, match="values must be a list"):
        sink.offer_batch([b"a", b"b"], values)
    assert sink.metrics()["published_count"] == 0


@pytest.mark.parametrize("kind", ["M8[ns]", [("time", "M8[ns]"), ("price", "f8")], [("in", [("age", "m8[s]", 2)])]])
def test_the_refusal_of_times_says_what_to_do(pair, kind):
    with pytest.raises(ValueError, match="datetime64 or timedelta64.*int64"):
        pair[0].offer(numpy.zeros(1, kind))

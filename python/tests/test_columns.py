import asyncio
import gc
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy
import pandas
import polars
import pytest

import aconn


def test_a_recording_loads_into_numpy_pandas_and_polars(archived):
    count = 300_000
    rows = numpy.zeros(count, dtype=[("price", "<f8"), ("size", "<i8")])
    rows["price"], rows["size"] = numpy.arange(count) / 4, numpy.arange(count) % 7
    with aconn.Sink(**archived, record=True, offer_timeout_nanos=60 * 10**9) as sink:
        sink.offer_columns(rows.view(numpy.uint8), numpy.arange(count + 1) * 16, numpy.arange(count) * 2)
    with aconn.Source(**archived, mode="ARCHIVE", binary_mode=True) as source:
        columns = source.read_columns()
        assert len(source.read_columns()) == 0
    assert (len(columns), columns.has_loss) == (count, False)
    assert columns.notices[-1][0] == count and columns.notices[-1][1].kind == aconn.EventKind.REPLAY_ENDED

    loaded = numpy.frombuffer(columns.payloads, dtype=rows.dtype)
    frame = {name: numpy.asarray(getattr(columns, name)) for name in ("positions", "sessions", "values")}
    del columns
    gc.collect()
    assert (loaded == rows).all() and not loaded.flags.writeable
    assert [frame[name].dtype for name in frame] == [numpy.int64, numpy.int32, numpy.int64]
    assert pandas.DataFrame(frame)["positions"].is_monotonic_increasing
    assert polars.DataFrame(frame).select(polars.col("values").sum(), polars.col("sessions").n_unique()).row(0) == (
        count * (count - 1),
        1,
    )


def test_columns_and_events_take_turns_and_tokens_follow_both(archived):
    with aconn.Sink(**archived, record=True) as sink:
        sink.offer_batch(messages := [bytes(range(length)) for length in range(70)])
    with aconn.Source(**archived, mode="ARCHIVE") as source:
        assert next(event for event in source if event.is_message).data == b""
        columns = source.read_columns(10)
        token = source.checkpoint()
        assert list(numpy.diff(columns.offsets)) == list(range(1, 11)) and len(columns.payloads) == 55
        assert source.poll(60).data == messages[11]
    with aconn.Source(**archived, mode="ARCHIVE", checkpoint=token) as source:
        assert bytes(source.read_columns().payloads) == b"".join(messages[11:])


def test_a_timeout_gives_what_has_come_and_a_loss_is_in_it(stream):
    with aconn.Source(**stream, max_message_bytes=4) as source, aconn.Sink(**stream) as sink:
        assert source.poll(60).kind == aconn.EventKind.SESSION_JOINED
        empty = source.read_columns(timeout=0)
        assert (len(empty), list(empty.offsets), list(empty.values), bytes(empty.payloads)) == (0, [0], [], b"")
        sink.await_connected(60)
        sink.offer_batch([b"one", b"too long", b"two"])
        columns = source.read_columns(timeout=0)
        assert (bytes(columns.payloads), columns.has_loss) == (b"onetwo", True)
        assert [(row, event.kind.name) for row, event in columns.notices] == [(1, "MESSAGE_SKIPPED")]


def test_an_interrupted_read_keeps_what_it_had(pair):
    sink, source = pair
    sink.offer(b"first")

    def interrupt():
        sink.flush(60)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        source.read_columns(2, 60)
    with pytest.raises(aconn.UsageError, match="call it again"):
        source.poll()
    sink.offer(b"second")
    assert bytes(source.read_columns(2, 60).payloads) == b"firstsecond"


def record(archive, count):
    """Records the values from 0 up, in many segments. Returns the keywords that replay them."""
    stream = archive.keywords() | {"channel": "aeron:ipc?term-length=64k"}
    with aconn.Sink(**stream, record=True, offer_timeout_nanos=60 * 10**9, close_timeout_millis=60_000) as sink:
        sink.offer_batch([b"x"] * count, range(count))
    return stream | {"mode": "ARCHIVE"}


def test_a_read_that_a_missing_segment_cuts_short_raises_with_what_it_had(own_archive):
    replay = record(own_archive, 10_000)
    (segment,) = own_archive.recordings.glob(f"*-{5 * 65536}.rec")
    hidden = segment.rename(segment.with_suffix(".hidden"))
    for limits in ({}, {"max_messages": 10**6}, {"timeout": 100}):
        with aconn.Source(**replay) as source:
            with pytest.raises(aconn.FinalError) as raised:
                source.read_columns(**limits)
            before = source.checkpoint()
            columns = raised.value.columns
            after = source.checkpoint()
            with pytest.raises(aconn.FinalError) as again:
                source.read_columns()
        assert 0 < len(columns) < 10_000 and list(columns.values) == list(range(len(columns)))
        assert columns.has_loss and len(again.value.columns) == 0
    assert pickle.loads(pickle.dumps(raised.value)).status == raised.value.status

    hidden.rename(segment)
    for token, first in ((before, 0), (after, len(columns))):
        with aconn.Source(**replay, checkpoint=token) as source:
            assert list(source.read_columns().values) == list(range(first, 10_000))


def test_no_way_of_reading_takes_the_archives_death_for_the_end(own_archive):
    replay = record(own_archive, 300_000) | {"reconnect": False}

    async def read_async(source):
        return [event async for event in source]

    with aconn.Source(**replay) as first, aconn.Source(**replay) as second, aconn.Source(**replay) as third:
        assert all(len(source.read_columns(1)) == 1 for source in (first, second, third))
        own_archive.kill()
        with pytest.raises(aconn.FinalError) as raised:
            first.read_columns()
        with pytest.raises(aconn.FinalError):
            list(second)
        with pytest.raises(aconn.FinalError):
            asyncio.run(asyncio.wait_for(read_async(third), 100))
    assert list(raised.value.columns.values) == list(range(1, 1 + len(raised.value.columns)))


def test_a_read_that_a_close_ends_raises_with_what_it_had(pair):
    sink, source = pair
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(source.read_columns)
        sink.offer_batch([b"one", b"two"])
        sink.flush(60)
        source.close()
        with pytest.raises(aconn.UsageError, match="is closed") as raised:
            reading.result(60)
    assert bytes(raised.value.columns.payloads) == b"onetwo"


def test_offsets_that_do_not_fit_are_refused(pair):
    sink, _ = pair
    for offsets in ([0, 2, 9], [0, 2, 1], [0, 2, -1]):
        with pytest.raises(ValueError, match="message 1") as raised:
            sink.offer_columns(b"abcd", numpy.array(offsets))
        assert raised.value.accepted == sink.metrics()["published_count"] == 0
    for offsets in (numpy.array([0, 1], dtype=numpy.int32), numpy.arange(4)[::2], [0, 1]):
        with pytest.raises(TypeError, match="int64"):
            sink.offer_columns(b"abcd", offsets)
    with pytest.raises(ValueError, match="one more"):
        sink.offer_columns(b"abcd", numpy.arange(3), numpy.arange(3))


def test_an_interrupted_read_is_handed_out_no_faster_than_it_is_asked_for(stream):
    def interrupt():
        sink.flush(60)
        signal.raise_signal(signal.SIGINT)

    with aconn.Source(**stream, max_message_bytes=4) as source, aconn.Sink(**stream) as sink:
        sink.await_connected(60)
        sink.offer_batch([b"a", b"bb", b"c", b"too long", b"dd", b"e"], range(6))
        with pytest.raises(KeyboardInterrupt):
            threading.Thread(target=interrupt).start()
            source.read_columns(timeout=60)
        sink.offer(b"f", 6)
        parts = [source.read_columns(2, 60) for _ in range(3)]
    assert [(bytes(part.payloads), list(part.offsets), list(part.values)) for part in parts] == [
        (b"abb", [0, 1, 3], [0, 1]),
        (b"cdd", [0, 1, 3], [2, 4]),
        (b"ef", [0, 1, 2], [5, 6]),
    ]
    notices = [[(row, event.kind.name) for row, event in part.notices] for part in parts]
    assert notices == [[(0, "SESSION_JOINED")], [(1, "MESSAGE_SKIPPED")], []]

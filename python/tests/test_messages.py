import array
import logging
import queue
import re
import select
from datetime import UTC, datetime, timedelta, timezone
from logging.handlers import QueueHandler

import pytest

import aconn
from aconn import EventKind, Status


def test_every_kind_of_payload_arrives_as_bytes(pair):
    sink, source = pair
    payloads = [
        b"",
        b"\xff\x00",
        "ünï",
        bytearray(b"array"),
        memoryview(b"a-b-c")[::2],
        array.array("h", [1]),
        b"x" * 4096,
    ]
    positions = [sink.offer(payload, value=index) for index, payload in enumerate(payloads)]
    events = [source.poll(60) for _ in payloads]
    assert [event.data for event in events] == [
        b"",
        b"\xff\x00",
        "ünï".encode(),
        b"array",
        b"abc",
        b"\1\0",
        b"x" * 4096,
    ]
    assert [(event.position, event.value) for event in events] == list(zip(positions, range(7), strict=True))
    assert all(event.is_message and event.kind is EventKind.MESSAGE and not event.is_loss for event in events)
    assert "MESSAGE" in repr(events[3]) and "b'array'" in repr(events[3])
    assert source.poll() is None and source.poll(0.01) is None
    sink.flush(60)
    assert (sink.metrics()["published_count"], source.metrics()["received_count"]) == (7, 7)
    with pytest.raises(TypeError):
        sink.offer(5)


def test_a_dropped_offer_raises_and_is_counted_and_logged(stream):
    lines = queue.Queue()
    logging.getLogger("aconn").addHandler(handler := QueueHandler(lines))
    with aconn.Sink(**stream, offer_timeout_nanos=1_000_000, name="100%s") as sink:
        assert sink.try_offer(b"unheard") is None
        with pytest.raises(aconn.RetryableError, match="no subscriber") as raised:
            sink.offer(b"unheard")
        assert (raised.value.status, sink.metrics()["dropped_count"]) == (Status.NOT_CONNECTED, 1)
        with pytest.raises(aconn.RetryableError):
            sink.await_connected(0)
    line = next(line for line in iter(lambda: lines.get(timeout=60), None) if line.message.startswith("100%s"))
    assert line.levelno == logging.WARNING and "dropped a message" in line.message
    logging.getLogger("aconn").removeHandler(handler)


def test_a_batch_that_fails_says_how_much_was_published(pair):
    sink, source = pair
    with pytest.raises(aconn.UsageError, match="4097 bytes") as raised:
        sink.offer_batch([b"one", b"two", bytes(4097), b"four"])
    assert (raised.value.status, raised.value.accepted, sink.metrics()["published_count"]) == (Status.TOO_LARGE, 2, 2)
    with pytest.raises(ValueError, match="1 values for 2"):
        sink.offer_batch([b"one", b"two"], [1])
    with pytest.raises(TypeError):
        sink.offer_batch("text")


def test_what_was_never_handed_out_fails_the_close(pair):
    sink, source = pair
    sink.offer_batch([b"read", b"unread"])
    assert source.poll(60).data == b"read"
    with pytest.raises(aconn.RetryableError):
        sink.flush(0)
    source.close()
    with pytest.raises(aconn.DataLostError, match="may not have been delivered"):
        sink.close()
    sink.close()
    assert sink.closed and sink.metrics()["unconfirmed_bytes"] > 0


def test_the_descriptor_works_with_select(pair):
    sink, source = pair
    source.fileno()
    assert source.poll() is None
    sink.offer(b"wake")
    while (event := source.poll()) is None:
        assert select.select([source], [], [], 60)[0] == [source]
    assert event.data == b"wake"


def test_a_wrong_keyword_or_value_is_named():
    for keywords, cause in [
        ({"streamid": 1}, "did you mean stream_id"),
        ({"archive": {"timeoutMillis": 1}}, "did you mean timeout_millis"),
        ({"record": True}, "no keyword record: it is a key of a sink$"),
        ({"term_buffer_length": 65536}, "it is a key of driver="),
        ({"stream_id": "one"}, "streamId"),
        ({"channel": b"aeron:ipc"}, "channel cannot be of type bytes"),
        ({"mode": "ARCHIVE", "from_": datetime(2026, 3, 2)}, "zone"),
    ]:
        with pytest.raises(aconn.ConfigError, match=cause):
            aconn.Source(**keywords)
    with pytest.raises(aconn.FinalError, match="no media driver"):
        aconn.Sink(aeron_directory_name="/nowhere", driver_timeout_millis=1)


def test_the_numbers_are_those_of_the_header(root):
    defined = dict(re.findall(r"#define ACONN_(\w+) (-?\d+)", (root / "include/aeron_connector.h").read_text()))
    assert {name: int(code) for name, code in defined.items() if int(code) < 0} == {it.name: it for it in Status}
    kinds = {name.removeprefix("EVENT_"): int(code) for name, code in defined.items() if name.startswith("EVENT_")}
    assert kinds == {it.name: it for it in EventKind}


def texts(source):
    with source:
        return [event.data.decode() for event in source if event.is_message]


def test_times_may_be_datetimes_of_any_zone(archived):
    start = datetime(2026, 3, 2, 14, tzinfo=UTC)
    with aconn.Sink(**archived, record=True) as sink:
        for minute in range(5):
            sink.offer(str(minute), (int(start.timestamp()) + 60 * minute) * 10**9)
    until = (start + timedelta(minutes=3)).astimezone(timezone(timedelta(hours=-5)))
    assert texts(aconn.Source(**archived, mode="ARCHIVE", from_=start + timedelta(seconds=1), until=until)) == [
        "1",
        "2",
    ]

"""Sends, beyond what the conformance suite shows of every host."""

import asyncio
import contextlib
import pickle
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from subprocess import CompletedProcess
from typing import Any

import pytest

import aconn
from aconn import Status

Pair = tuple[aconn.Sink, aconn.Source]
Keywords = dict[str, Any]
RunPython = Callable[..., CompletedProcess[str]]

# The log holds a few hundred of these, so most of COUNT wait for room.
PAYLOAD = bytes(100)
COUNT = 3000


@pytest.fixture
def pair(pair: Pair) -> Pair:
    """One message has gone through it, since a sink that has only just connected may have no room yet."""
    sink, source = pair
    sink.offer(PAYLOAD)
    read(source, 1)
    return pair


def send_all(sink: aconn.Sink, count: int = COUNT) -> list[aconn.Delivery]:
    return [sink.send_async(PAYLOAD, value) for value in range(count)]


def read(source: aconn.Source, count: int) -> list[int]:
    values = list(source.read_columns(count, 60).values)
    # This tells the sink that they are read.
    source.poll()
    return values


def statuses(deliveries: list[aconn.Delivery]) -> list[Status | None]:
    return [error and error.status for error in (delivery.exception(60) for delivery in deliveries)]


def test_a_blocking_send_returns_once_its_message_is_read_and_raises_if_it_is_lost(pair: Pair) -> None:
    sink, source = pair
    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(sink.send, "read", 7)
        assert read(source, 1) == [7] and sent.result(60) is None
        lost = pool.submit(sink.send, "lost")
        while sink.metrics()["published_count"] < 3:
            assert not lost.done()
        source.close()
        assert isinstance(lost.exception(60), aconn.DataLostError)


def test_a_timeout_says_whether_the_message_may_yet_arrive(pair: Pair) -> None:
    sink, source = pair
    with pytest.raises(TimeoutError, match="may yet"):
        sink.send(PAYLOAD, -1, timeout=0.01)
    deliveries = send_all(sink)
    with pytest.raises(aconn.RetryableError, match="nothing was sent"):
        sink.send(PAYLOAD, -2, timeout=0.01)
    with pytest.raises(TimeoutError):
        deliveries[-1].result(0)
    assert read(source, COUNT + 1) == [-1, *range(COUNT)] and statuses(deliveries) == [None] * COUNT
    assert sink.metrics()["published_count"] == COUNT + 2


def test_a_flush_or_a_receipt_that_times_out_can_be_told_from_a_message_that_was_not_sent(pair: Pair) -> None:
    sink, _ = pair
    receipt = sink.offer_with_receipt(PAYLOAD)

    def flush_behind_sends() -> None:
        send_all(sink)
        sink.flush(0)

    for wait in (
        lambda: sink.flush(0),
        lambda: sink.await_receipt(receipt, 0),
        lambda: asyncio.run(sink.flush_async(0)),
        lambda: asyncio.run(sink.await_receipt_async(receipt, 0)),
        flush_behind_sends,
    ):
        with pytest.raises(TimeoutError, match="timeout") as raised:
            wait()
        copy = pickle.loads(pickle.dumps(raised.value))
        assert isinstance(copy, aconn.RetryableError) and isinstance(copy, aconn.UnconfirmedError)
        assert (copy.status, str(copy)) == (Status.TIMED_OUT, str(raised.value))
    with pytest.raises(aconn.RetryableError) as unsent:
        sink.send(PAYLOAD, timeout=0)
    assert not isinstance(unsent.value, TimeoutError)


def test_sends_that_nobody_waits_for_go_out_in_order_with_one_thread(pair: Pair) -> None:
    sink, source = pair
    threads = threading.active_count()
    last = send_all(sink, 10_000)[-1]
    assert (last.done(), last.position, last.receipt) == (False, None, None)
    assert threading.active_count() <= threads + 1
    columns = source.read_columns(10_000, 60)
    assert list(columns.values) == list(range(10_000))
    assert (last.position, last.receipt) == (columns.positions[-1], sink.receipt)


@pytest.mark.parametrize("order", [1, -1])
def test_a_loss_between_two_successes_is_told_in_whatever_order_one_asks(
    pair: Pair, stream: Keywords, order: int
) -> None:
    sink, source = pair
    deliveries = send_all(sink, 3)
    read(source, 3)
    sink.flush(60)
    deliveries += send_all(sink, 3)
    source.close()
    with pytest.raises(aconn.DataLostError):
        sink.flush(60)
    with aconn.Source(**stream) as next_source, ThreadPoolExecutor(1) as pool:
        pool.submit(list, next_source)
        deliveries += send_all(sink, 3)
        sink.flush(60)
        next_source.close()
    expected = [None] * 3 + [Status.DATA_LOST] * 3 + [None] * 3
    assert statuses(deliveries[::order]) == expected
    sink.close()
    assert statuses(deliveries) == expected


def test_tasks_wake_in_the_order_of_their_sends(pair: Pair) -> None:
    sink, source = pair
    woken: list[int] = []

    async def send(value: int) -> None:
        await sink.send_async(PAYLOAD, value)
        woken.append(value)

    async def main() -> None:
        await asyncio.gather(asyncio.to_thread(read, source, COUNT), *map(send, range(COUNT)))

    asyncio.run(asyncio.wait_for(main(), 60))
    assert woken == list(range(COUNT))


def test_asyncio_takes_a_delivery_as_it_takes_a_coroutine(pair: Pair) -> None:
    sink, source = pair

    async def main() -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(shared := sink.send_async("in a task"))
            group.create_task(asyncio.wait_for(shared, 60))
            outcomes = asyncio.gather(sink.send_async("a"), sink.send_async(bytes(5000)), return_exceptions=True)
            await asyncio.to_thread(read, source, 2)
        assert [type(outcome) for outcome in await outcomes] == [type(None), aconn.UsageError]
        await shared

    asyncio.run(asyncio.wait_for(main(), 60))
    delivery = sink.send_async("alone")
    read(source, 1)
    asyncio.run(delivery)


def test_cancelling_a_task_takes_back_nothing_and_cancel_only_what_waits_for_room(pair: Pair) -> None:
    sink, source = pair
    deliveries = send_all(sink)

    async def main() -> None:
        begun = [asyncio.create_task(deliveries[index]) for index in (0, -3)]
        await asyncio.sleep(0)
        tasks = [*begun, asyncio.create_task(deliveries[-2])]
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        assert all(task.cancelled() for task in tasks)

    asyncio.run(main())
    assert (deliveries[1].cancel(), deliveries[-4].cancel()) == (False, True)
    assert read(source, COUNT - 1) == [*range(COUNT - 4), *range(COUNT - 3, COUNT)]
    sink.flush(60)
    assert statuses(deliveries) == [None] * (COUNT - 4) + [Status.BACK_PRESSURED] + [None] * 3


def test_sends_outlast_a_loop_that_is_closed_under_them(pair: Pair) -> None:
    sink, source = pair
    deliveries = send_all(sink)
    loop = asyncio.new_event_loop()
    loop.create_task(deliveries[-2])
    loop.run_until_complete(asyncio.sleep(0))
    loop.close()
    assert read(source, COUNT) == list(range(COUNT))
    asyncio.run(asyncio.wait_for(deliveries[-1], 60))
    assert statuses(deliveries) == [None] * COUNT


def test_a_callback_may_raise_send_wait_or_close(pair: Pair, caplog: pytest.LogCaptureFixture) -> None:
    sink, source = pair
    calls: list[str] = []
    is_finished = threading.Event()

    def send_and_close(_: aconn.Delivery) -> None:
        sink.send("blocking")
        sink.send_async("last").add_done_callback(finish)
        sink.close()
        calls.append("closed")

    def finish(_: aconn.Delivery) -> None:
        calls.append("last")
        is_finished.set()

    first, second, third = send_all(sink, 3)
    third.add_done_callback(send_and_close)
    second.add_done_callback(lambda _: calls.append("second"))
    first.add_done_callback(lambda _: calls.append("first") or sys.exit("from a callback"))
    with pytest.raises(TypeError, match="callback"):
        first.add_done_callback(None)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(list, source)
        is_finished.wait(60)
        source.close()
    # The close has no time to drain, so it may have raised.
    assert [call for call in calls if call != "closed"] == ["first", "second", "last"] and sink.closed
    assert "from a callback" in caplog.text


def test_a_close_sends_what_waits_and_runs_the_callbacks(stream: Keywords) -> None:
    outcomes: list[Exception | None] = []
    with aconn.Source(**stream) as source, ThreadPoolExecutor(1) as pool:
        with aconn.Sink(**stream, offer_timeout_nanos=60 * 10**9, close_timeout_millis=60_000) as sink:
            for delivery in send_all(sink):
                delivery.add_done_callback(lambda delivery: outcomes.append(delivery.exception()))
            values = pool.submit(read, source, COUNT)
        assert outcomes == [None] * COUNT and values.result() == list(range(COUNT))


def test_a_close_that_runs_out_of_time_gives_each_send_its_outcome(pair: Pair) -> None:
    sink, _ = pair
    deliveries = send_all(sink)
    with pytest.raises(aconn.DataLostError):
        sink.close()
    published = sink.metrics()["published_count"] - 1
    assert statuses(deliveries) == [Status.DATA_LOST] * published + [Status.INVALID_STATE] * (COUNT - published)


@pytest.mark.parametrize("call", [aconn.Sink.flush, aconn.Sink.close])
def test_a_send_that_was_never_published_is_reported_unless_its_outcome_was_taken(
    stream: Keywords, call: Callable[[aconn.Sink], None]
) -> None:
    with aconn.Sink(**stream, offer_timeout_nanos=10**7) as sink:
        assert statuses(send_all(sink, 2)) == [Status.NOT_CONNECTED] * 2
        sink.flush(60)
        sink.send_async("unheard")
        sink.send_async(bytes(5000))
        with pytest.raises(aconn.DataLostError, match="2 of the messages given to send_async were never published"):
            call(sink)
        call(sink)


def test_a_flush_reports_a_send_that_was_never_published_though_another_thread_flushed_first(pair: Pair) -> None:
    sink, _ = pair
    sink.send_async(bytes(5000))
    with ThreadPoolExecutor(1) as pool:
        assert isinstance(pool.submit(sink.flush, 60).exception(), aconn.DataLostError)
    with pytest.raises(aconn.DataLostError, match="1 of the messages"):
        sink.flush(60)
    sink.flush(60)


@pytest.mark.parametrize("through_helper", [False, True])
def test_a_task_hears_of_a_send_that_was_never_published_though_another_task_flushed_first(
    pair: Pair, through_helper: bool
) -> None:
    sink, _ = pair

    async def flush() -> None:
        with pytest.raises(aconn.DataLostError):
            await sink.flush_async(60)
        await sink.flush_async(60)

    async def send_and_flush(sent: asyncio.Event, other: asyncio.Task[None]) -> None:
        if through_helper:
            await asyncio.to_thread(sink.send_async, bytes(5000))
        else:
            sink.send_async(bytes(5000))
        sent.set()
        await other
        await flush()

    async def flush_first(sent: asyncio.Event) -> None:
        await sent.wait()
        await flush()

    async def main() -> None:
        sent = asyncio.Event()
        await asyncio.create_task(send_and_flush(sent, asyncio.create_task(flush_first(sent))))

    asyncio.run(asyncio.wait_for(main(), 60))


def test_a_producer_sends_nothing_past_a_drop_that_it_has_not_heard_of(archived: Keywords) -> None:
    archived |= {"channel": "aeron:ipc?term-length=64k"}
    with aconn.Sink(**archived, record=True, producer_id="hole", offer_timeout_nanos=60 * 10**9) as sink:
        deliveries = [sink.send_async(bytes(size), value) for value, size in enumerate([1, 10_000, 1])]
        assert statuses(deliveries) == [None, Status.TOO_LARGE, Status.BACK_PRESSURED]
        assert statuses([sink.send_async(PAYLOAD, value) for value in range(1, COUNT)]) == [None] * (COUNT - 1)
    with aconn.Source(**archived, mode="ARCHIVE") as source:
        assert list(source.read_columns().values) == list(range(COUNT))


def test_the_sends_of_a_fenced_producer_say_so(archived: Keywords) -> None:
    archived |= {"record": True, "producer_id": "fenced", "close_timeout_millis": 0, "offer_timeout_nanos": 60 * 10**9}
    earlier = aconn.Sink(**archived)
    earlier.send(PAYLOAD, 1)
    with aconn.Sink(**archived) as later:
        later.send(PAYLOAD, 2)
        assert statuses([earlier.send_async(PAYLOAD, value) for value in (3, 4)]) == [Status.FENCED] * 2
    with contextlib.suppress(aconn.DataLostError):
        earlier.close()


def test_a_fork_and_an_exit_leave_no_send_pending(run_python: RunPython) -> None:
    ended = run_python("""
    import os, sys, warnings, aconn

    warnings.simplefilter("ignore", DeprecationWarning)
    stream = {"stream_id": 1, "launch_embedded_driver": True, "channel": "aeron:ipc?term-length=64k"}
    source = aconn.Source(**stream)
    sink = aconn.Sink(**stream, close_timeout_millis=10, offer_timeout_nanos=60 * 10**9)
    sink.offer(bytes(100))
    first, *_, last = [sink.send_async(bytes(100)) for _ in range(1000)]
    for delivery in (first, last):
        delivery.add_done_callback(lambda delivery: print("parent", delivery.exception().status.name))
    if os.fork() == 0:
        print("child", *(type(delivery.exception()).__name__ for delivery in (first, last)))
        sys.exit()
    os.wait()
    """)
    assert ended.stdout == "child UsageError UsageError\nparent DATA_LOST\nparent INVALID_STATE\n", ended.stderr
    assert ended.returncode == 0 and ended.stderr.count("still open at exit") == 1

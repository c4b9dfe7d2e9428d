"""Opening and closing without blocking the loop. Each open or close here can end only once the loop has done more."""

import asyncio
import contextlib
import socket
import sys
import threading
from collections.abc import Callable, Coroutine
from typing import Any

import pytest

import aconn

Keywords = dict[str, Any]


def run(coroutine: Coroutine[Any, Any, None]) -> None:
    asyncio.run(asyncio.wait_for(coroutine, 60))


def threads_named(name: str) -> list[threading.Thread]:
    return [thread for thread in threading.enumerate() if thread.name == name]


async def until(condition: Callable[[], object]) -> None:
    while not condition():
        await asyncio.sleep(0.001)


def test_an_open_that_waits_for_the_archive_lets_the_loop_run_and_can_be_cancelled(own_archive: Any) -> None:
    stream = own_archive.keywords() | {"archive": {"timeout_millis": 60_000}}
    abandoned: list[aconn.Sink] = []

    class Kept(aconn.Sink):
        """It is never collected, so only the library can have closed it."""

        def __new__(cls, **keywords: Any) -> "Kept":
            abandoned.append(sink := super().__new__(cls))
            return sink

    async def write(kind: type[aconn.Sink]) -> None:
        async with kind(**stream, record=True, offer_timeout_nanos=60 * 10**9) as sink:
            await sink.send_async("recorded")

    async def read() -> bytes:
        async with aconn.Source(**stream, mode="CATCH_UP", await_recording=True, recordings="ALL") as source:
            return await anext(event.data async for event in source if event.is_message)

    async def main() -> None:
        own_archive.pause()
        cancelled, reading = asyncio.create_task(write(Kept)), asyncio.create_task(read())
        await until(lambda: len(threads_named("aconn-open")) == 2)
        cancelled.cancel()
        await asyncio.wait([cancelled])
        again = asyncio.create_task(write(aconn.Sink))
        await asyncio.sleep(0)
        own_archive.resume()
        assert await asyncio.gather(again, reading) == [None, b"recorded"]
        assert cancelled.cancelled() and abandoned[0].closed and abandoned[0].metrics()["published_count"] == 0

    run(main())


@pytest.mark.parametrize("is_cancelled", [False, True])
@pytest.mark.parametrize("is_read", [False, True])
def test_a_close_drains_while_the_loop_runs_and_a_cancellation_hides_no_loss(
    stream: Keywords, is_cancelled: bool, is_read: bool
) -> None:
    steps: list[str] = []

    async def write() -> None:
        try:
            async with aconn.Sink(**stream, close_timeout_millis=60_000, offer_timeout_nanos=60 * 10**9) as sink:
                await sink.offer_async("last")
                steps.append("offered")
        except aconn.DataLostError:
            steps.append("lost")
        finally:
            steps.append("closed" if sink.closed else "open")
        await asyncio.sleep(60 if is_cancelled else 0)

    async def main() -> None:
        async with aconn.Source(**stream) as source:
            writing = asyncio.create_task(write())
            await until(lambda: steps)
            if is_cancelled:
                writing.cancel()
                await asyncio.sleep(0)
            if is_read:
                assert await anext(event.data async for event in source if event.is_message) == b"last"
                source.poll()
                await asyncio.wait([writing])
        await asyncio.wait([writing])
        assert writing.cancelled() == is_cancelled and source.closed

    run(main())
    assert steps == (["offered", "closed"] if is_read else ["offered", "lost", "closed"])


def test_a_failed_open_raises_and_a_constructor_elsewhere_still_opens_at_once(stream: Keywords) -> None:
    nowhere: Keywords = {"aeron_directory_name": "/nowhere", "driver_timeout_millis": 1}

    async def main() -> None:
        with pytest.raises(aconn.FinalError, match="no media driver"):
            async with aconn.Source(**nowhere):
                pass
        with pytest.raises(aconn.FinalError, match="no media driver"):
            aconn.Sink(**nowhere)
        with pytest.raises(aconn.ConfigError, match="stream_id"):
            await aconn.Sink.open_async(streamid=1)
        source = aconn.Source(**stream)
        assert not source.closed
        async with source, aconn.Sink(**stream) as sink:
            await sink.await_connected_async(60)
        assert source.closed and sink.closed

    run(main())


class Named(aconn.Sink):
    def __init__(self, name: str = "orders", **keywords: Any) -> None:
        super().__init__(**keywords)
        self.name = name


def make(**keywords: Any) -> aconn.Sink:
    return Named(**keywords)


async def from_a_factory(stream: Keywords) -> aconn.Sink:
    async with make(**stream) as sink:
        return sink


async def on_the_next_line(stream: Keywords) -> aconn.Sink:
    sink = aconn.Sink(**stream)
    async with sink:
        return sink


async def in_parentheses(stream: Keywords) -> aconn.Sink:
    async with (
        contextlib.nullcontext(),
        aconn.Sink(**stream) as sink,
    ):
        return sink


async def on_an_exit_stack(stream: Keywords) -> aconn.Sink:
    async with contextlib.AsyncExitStack() as stack:
        return await stack.enter_async_context(
            aconn.Sink(**stream),
        )


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("enter", [from_a_factory, on_the_next_line, in_parentheses, on_an_exit_stack])
def test_a_handle_that_goes_straight_to_async_with_opens_off_the_loop(
    stream: Keywords, monkeypatch: pytest.MonkeyPatch, enter: Callable[[Keywords], Any], is_traced: bool
) -> None:
    connect, openers, earlier_tracer = aconn.Sink._connect, [], sys.gettrace()

    def note_thread(sink: aconn.Sink, json: str) -> None:
        connect(sink, json)
        openers.append(threading.current_thread().name)

    def trace(*_: object) -> Any:
        return trace

    monkeypatch.setattr(aconn.Sink, "_connect", note_thread)
    sys.settrace(trace if is_traced else None)
    try:
        assert asyncio.run(enter(stream)).closed and openers == ["aconn-open"]
    finally:
        sys.settrace(earlier_tracer)


def test_a_handle_that_is_used_or_guarded_before_async_with_is_open_by_then(
    stream: Keywords, caplog: pytest.LogCaptureFixture
) -> None:
    nowhere: Keywords = {"aeron_directory_name": "/nowhere", "driver_timeout_millis": 1}

    class Using(aconn.Sink):
        def __init__(self, **keywords: Any) -> None:
            super().__init__(**keywords)
            self.was_open = not self.closed

    class Entering(aconn.Sink):
        async def __aenter__(self) -> "Entering":
            return self

    def with_fallback() -> aconn.Sink:
        try:
            return aconn.Sink(**nowhere)
        except aconn.FinalError:
            return aconn.Sink(**stream)

    async def check_and_close(sink: aconn.Sink) -> None:
        with sink:
            assert not sink.closed

    async def main() -> None:
        async with await Using.open_async(**stream) as using:
            assert using.was_open and "blocked" not in caplog.text
        async with Using(**stream) as using:
            assert using.was_open and "Using(...) blocked the event loop" in caplog.text
        async with Entering(**stream) as entering, with_fallback() as second_choice:
            assert not entering.closed and not second_choice.closed
        try:
            sink = aconn.Sink(**nowhere)
        except aconn.FinalError:
            sink = aconn.Sink(**stream)
        async with sink:
            other = aconn.Sink(**stream)
            async with contextlib.AsyncExitStack() as stack:
                await stack.enter_async_context(other)
                await check_and_close(aconn.Sink(**stream))

    run(main())


def test_a_cluster_session_that_waits_for_its_cluster_lets_the_loop_run() -> None:
    async def connect() -> None:
        with socket.socket(type=socket.SOCK_DGRAM) as silent_member:
            silent_member.bind(("127.0.0.1", 0))
            async with aconn.Cluster(
                ingress_endpoints=f"0=127.0.0.1:{silent_member.getsockname()[1]}",
                egress_channel="aeron:udp?endpoint=127.0.0.1:0",
                launch_embedded_driver=True,
                timeout_millis=200,
            ):
                pass

    async def main() -> None:
        connecting = asyncio.create_task(connect())
        await asyncio.sleep(0)
        assert not connecting.done()
        with pytest.raises(aconn.Error):
            await connecting

    run(main())


def test_a_cluster_session_answers_and_is_closed_whole(cluster_endpoints: str) -> None:
    keywords: Keywords = {"egress_channel": "aeron:udp?endpoint=127.0.0.1:0", "timeout_millis": 60_000}
    keywords |= {"launch_embedded_driver": True, "close_timeout_millis": 60_000, "offer_timeout_nanos": 60 * 10**9}

    async def main() -> None:
        async with aconn.Cluster(**keywords, ingress_endpoints=cluster_endpoints) as cluster:
            await cluster.ingress.send_async("echo")
            assert await anext(event.data async for event in cluster.egress if event.is_message) == b"echo"
        assert cluster.ingress.closed and cluster.egress.closed

    run(main())

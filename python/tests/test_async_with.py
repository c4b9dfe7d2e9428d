"""Opening and closing without blocking the loop. Each open or close here can end only once the loop has done more."""

import asyncio
import socket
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
        with pytest.raises(aconn.FinalError):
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

"""Offers are published in the order of their calls, however long each has to wait."""

import asyncio
import contextlib
import random
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

import aconn

# The log holds a few hundred of these.
PAYLOAD = bytes(100)
COUNT = 3000


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


async def read(source, count):
    return [(await anext(source)).value for _ in range(count)]


async def begin(sink, values):
    """Tasks that have each begun an offer, most of which now wait."""
    tasks = [asyncio.create_task(sink.offer_async(PAYLOAD, value)) for value in values]
    await asyncio.sleep(0)
    assert not tasks[-1].done()
    return tasks


async def as_completed(*offers):
    return [await offer for offer in asyncio.as_completed(offers)]


async def with_timeouts(*offers):
    return await asyncio.gather(*(asyncio.wait_for(offer, 60) if n % 2 else offer for n, offer in enumerate(offers)))


@pytest.mark.parametrize("await_all", [asyncio.gather, as_completed, with_timeouts])
def test_offers_that_are_awaited_together_keep_the_order_of_their_calls(pair, await_all):
    sink, source = pair

    async def main():
        offers = await_all(*(sink.offer_async(PAYLOAD, value) for value in range(COUNT)))
        return await asyncio.gather(offers, read(source, COUNT))

    assert run(main())[1] == list(range(COUNT))


def test_a_producer_has_every_gathered_offer_recorded(archived):
    archived |= {"channel": "aeron:ipc?term-length=64k"}

    async def main():
        with aconn.Sink(**archived, record=True, producer_id="gather", offer_timeout_nanos=60 * 10**9) as sink:
            await asyncio.gather(*(sink.offer_async(PAYLOAD, value) for value in range(COUNT)), sink.flush_async())

    run(main())
    with aconn.Source(**archived, mode="ARCHIVE") as source:
        assert list(source.read_columns().values) == list(range(COUNT))


def keep_trying(sink, value):
    while sink.try_offer(PAYLOAD, value) is None:
        pass


@pytest.mark.parametrize(
    "offer",
    [
        lambda sink, value: sink.offer(PAYLOAD, value),
        lambda sink, value: sink.offer_batch([PAYLOAD], [value]),
        lambda sink, value: sink.offer_columns(PAYLOAD, numpy.array([0, 100]), numpy.array([value])),
        keep_trying,
    ],
)
def test_a_call_that_blocks_the_loop_comes_after_the_offers_that_wait(pair, offer):
    sink, source = pair

    async def main(pool):
        tasks = await begin(sink, range(COUNT))
        reading = pool.submit(source.read_columns, COUNT + 1, 60)
        offer(sink, COUNT)
        positions = await asyncio.gather(*tasks)
        assert positions == list(reading.result().positions)[:-1]
        return list(reading.result().values)

    with ThreadPoolExecutor(1) as pool:
        assert run(main(pool)) == list(range(COUNT + 1))


@pytest.mark.parametrize("is_async", [False, True])
def test_a_flush_waits_for_the_offers_before_it(pair, is_async):
    sink, source = pair

    async def main(pool):
        tasks = await begin(sink, range(COUNT))
        pool.submit(source.read_columns, COUNT, 30)
        await sink.flush_async() if is_async else sink.flush()
        assert source.metrics()["received_count"] == COUNT
        await asyncio.gather(*tasks)

    with ThreadPoolExecutor(1) as pool:
        run(main(pool))


def test_an_offer_is_sent_if_and_only_if_it_is_not_cancelled(pair):
    sink, source = pair
    chance = random.Random(1)

    async def main():
        tasks, received = await begin(sink, range(COUNT)), []
        while not all(task.done() for task in tasks):
            for step in chance.sample(["read", "flush", "turn", "cancel", "cancel"], 5):
                if step == "read":
                    received += source.read_columns(50, 0).values
                elif step == "flush":
                    # This sends offers whose tasks cannot run until the next turn.
                    with contextlib.suppress(aconn.RetryableError):
                        sink.flush(0)
                elif step == "cancel":
                    for task in chance.sample(tasks, 20):
                        task.cancel()
                else:
                    await asyncio.sleep(0)
        sent = [value for value, task in enumerate(tasks) if not task.cancelled()]
        assert sink.metrics()["published_count"] == len(sent) < COUNT
        assert received + await read(source, len(sent) - len(received)) == sent

    run(main())


@pytest.mark.parametrize("has_timeout", [False, True])
def test_a_cancellation_that_comes_too_late_for_an_offer_takes_effect_after_it(pair, has_timeout):
    sink, source = pair
    steps, timeout = [], []

    async def write():
        async with asyncio.timeout(None) as scope:
            timeout.append(scope)
            steps.append(await sink.offer_async(b"late"))
        await asyncio.sleep(0.01 if has_timeout else 100)
        steps.append("went on")

    async def main():
        while sink.try_offer(PAYLOAD) is not None:
            pass
        task = asyncio.create_task(write())
        await asyncio.sleep(0)
        if has_timeout:
            timeout[0].reschedule(0)
        while sink.try_offer(PAYLOAD) is None:
            source.read_columns(timeout=0)
        if not has_timeout:
            task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert run(main()) != has_timeout
    assert steps[0] > 0 and steps[1:] == ["went on"] * has_timeout


def test_offers_that_are_never_awaited_or_awaited_backwards_hold_up_no_other(pair):
    sink, source = pair

    async def main():
        buffer = bytearray(b"first")
        never, first = sink.offer_async(b"never"), sink.offer_async(buffer)
        buffer[:] = b"other"
        await sink.offer_async(buffer)
        await first
        await sink.offer_async(b"last")
        never.close()

    run(main())
    assert bytes(source.read_columns(timeout=0).payloads) == b"otherfirstlast"


def test_offers_that_wait_together_give_up_together(stream):
    async def main():
        return await asyncio.gather(*(sink.offer_async(b"x") for _ in range(COUNT)), return_exceptions=True)

    with aconn.Sink(**stream, offer_timeout_nanos=10**8) as sink:
        assert {error.status for error in run(main())} == {aconn.Status.NOT_CONNECTED}
        assert sink.metrics()["dropped_count"] == COUNT


def test_a_producers_offer_that_is_dropped_takes_those_behind_it_along(own_archive):
    stream = own_archive.keywords() | {"channel": "aeron:ipc?term-length=64k"}

    async def main(sink):
        own_archive.pause()
        tasks = await begin(sink, range(COUNT))
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
        own_archive.resume()
        return await asyncio.gather(*tasks, return_exceptions=True)

    with aconn.Sink(**stream, record=True, producer_id="drop", offer_timeout_nanos=10**8) as sink:
        outcomes = run(main(sink))
        sent = sink.metrics()["published_count"]
        assert sent < COUNT - 1 and sink.metrics()["dropped_count"] == COUNT - sent
        assert all(isinstance(outcome, aconn.RetryableError) for outcome in outcomes[sent:])
        assert all("an offer before this one was dropped" in str(outcome) for outcome in outcomes[sent + 1 :])
        sink.flush(60)


def test_a_close_ends_the_offers_that_wait(pair):
    sink, _ = pair

    async def main():
        tasks = await begin(sink, range(COUNT))
        with pytest.raises(aconn.DataLostError):
            sink.close()
        return await asyncio.gather(*tasks, return_exceptions=True)

    assert all(isinstance(outcome, aconn.UsageError) for outcome in run(main())[sink.metrics()["published_count"] :])


def test_a_producers_offer_that_is_cancelled_takes_those_behind_it_along(archived):
    archived |= {"channel": "aeron:ipc?term-length=64k"}

    async def main(sink, unread):
        tasks = await begin(sink, range(COUNT))
        tasks[-10].cancel()
        unread.close()
        outcomes = await asyncio.gather(*tasks, return_exceptions=True)
        assert all(isinstance(outcome, aconn.RetryableError) for outcome in outcomes[-9:])
        await asyncio.gather(*(sink.offer_async(PAYLOAD, value) for value in range(COUNT - 10, COUNT)))

    with aconn.Sink(**archived, record=True, producer_id="cancel", offer_timeout_nanos=60 * 10**9) as sink:
        with aconn.Source(**archived) as unread:
            assert unread.poll(60).kind == aconn.EventKind.SESSION_JOINED
            run(main(sink, unread))
        sink.flush(60)
    with aconn.Source(**archived, mode="ARCHIVE") as source:
        assert list(source.read_columns().values) == list(range(COUNT))


@pytest.mark.parametrize("ahead", [1, COUNT])
def test_a_producers_offer_that_is_too_large_takes_those_behind_it_along(archived, ahead):
    archived |= {"channel": "aeron:ipc?term-length=64k"}

    async def main():
        payloads = [PAYLOAD] * ahead + [bytes(10_000), PAYLOAD, PAYLOAD]
        offers = [sink.offer_async(payload, value) for value, payload in enumerate(payloads)]
        return await asyncio.gather(*offers, return_exceptions=True)

    with aconn.Sink(**archived, record=True, producer_id="large", offer_timeout_nanos=60 * 10**9) as sink:
        assert [type(outcome) for outcome in run(main())[ahead:]] == [aconn.UsageError] + [aconn.RetryableError] * 2
        sink.offer_batch([PAYLOAD] * 3, range(ahead, ahead + 3))
        assert sink.metrics()["published_count"] == ahead + 3


def test_a_task_that_has_yet_to_run_keeps_no_place_before_a_blocking_offer(pair):
    sink, source = pair

    async def main():
        task = asyncio.create_task(sink.offer_async(b"a"))
        sink.offer(b"b")
        await task
        await asyncio.gather(asyncio.create_task(sink.offer_async(b"c")), sink.offer_async(b"d"))
        task = asyncio.create_task(sink.offer_async(b"e"))
        await sink.offer_async(b"f")
        await task

    run(main())
    assert bytes(source.read_columns(6, 60).payloads) == b"bacdef"

import asyncio
import random
import threading

import pytest

import aconn


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


def test_one_loop_writes_and_reads_more_than_the_log_holds_with_no_thread(pair):
    sink, source = pair
    threads = threading.active_count()

    async def write():
        for number in range(20_000):
            await sink.offer_async(b"x", number)
        await sink.flush_async()
        source.close()

    async def read():
        return [event.value async for event in source if threading.active_count() == threads]

    async def both():
        return await asyncio.gather(write(), read())

    assert run(both())[1] == list(range(20_000))


def test_cancelling_loses_no_event(pair):
    sink, source = pair
    chance = random.Random(1)

    async def read():
        values, cancelled = [], 0
        for number in range(1500):
            task = asyncio.ensure_future(anext(source))
            for step in chance.sample(["offer", "turn", "turn", "turn", "cancel"], 5):
                if step == "offer":
                    sink.offer(b"", number)
                elif step == "cancel":
                    task.cancel()
                else:
                    await asyncio.sleep(0)
            await asyncio.wait([task])
            cancelled += task.cancelled()
            values.append((await anext(source) if task.cancelled() else task.result()).value)
        return values, cancelled

    values, cancelled = run(read())
    assert values == list(range(1500)) and 100 < cancelled < 1500


def test_two_tasks_share_a_source_and_a_close_on_another_thread_ends_both(pair):
    sink, source = pair

    def write():
        sink.offer_batch([b"x"] * 10)
        sink.flush(60)
        source.close()

    async def count():
        return len([event async for event in source])

    async def both():
        readers = asyncio.gather(count(), count())
        await asyncio.sleep(0)
        await asyncio.to_thread(write)
        return sum(await readers)

    assert run(both()) == 10


def test_awaited_offers_and_flushes_give_up_as_the_others_do(pair, stream):
    sink, _ = pair
    sink.offer(b"unread")
    with pytest.raises(aconn.RetryableError, match="timeout"):
        run(sink.flush_async(0.01))
    with aconn.Sink(**stream | {"stream_id": 1}, offer_timeout_nanos=10**7) as unheard:
        with pytest.raises(aconn.RetryableError, match="no subscriber"):
            run(unheard.offer_async(b"dropped"))
        assert unheard.metrics()["dropped_count"] == 1

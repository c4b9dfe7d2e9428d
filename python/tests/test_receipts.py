"""Receipts, and a flush that threads or tasks share."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import aconn

CALLERS = 10


def run(coroutine):
    return asyncio.run(asyncio.wait_for(coroutine, 60))


def is_lost(call, *arguments):
    try:
        call(*arguments)
    except aconn.DataLostError:
        return True
    return False


async def is_lost_async(awaitable):
    try:
        await awaitable
    except aconn.DataLostError:
        return True
    return False


def test_a_receipt_answers_for_its_own_message_for_good(pair):
    sink, source = pair
    assert sink.receipt == 0
    sink.offer(b"read")
    delivered = sink.receipt
    for wait in (sink.await_receipt, lambda *arguments: run(sink.await_receipt_async(*arguments))):
        with pytest.raises(aconn.RetryableError):
            wait(delivered, 0.01)
    assert source.poll(60).data == b"read"
    lost = sink.offer_with_receipt(b"lost")
    assert delivered < lost == sink.receipt
    sink.await_receipt(delivered, 60)
    source.close()
    assert is_lost(sink.await_receipt, lost) and run(is_lost_async(sink.await_receipt_async(lost)))
    assert is_lost(sink.flush, 60)
    sink.close()
    assert (is_lost(sink.await_receipt, delivered), is_lost(sink.await_receipt, lost)) == (False, True)
    with pytest.raises(aconn.UsageError):
        sink.await_receipt(lost + 2**40, 0)


def test_each_thread_and_task_gets_the_receipt_of_its_own_message(pair):
    sink, source = pair

    async def offer_all(values):
        return await asyncio.gather(*(sink.offer_with_receipt_async(bytes(100), value) for value in values))

    with ThreadPoolExecutor(5) as pool:
        reading, tasks = pool.submit(source.read_columns, 4000, 60), pool.submit(run, offer_all(range(2000, 4000)))
        receipts = [*pool.map(lambda value: sink.offer_with_receipt(bytes(100), value), range(2000)), *tasks.result()]
    in_order = [receipts[value] for value in reading.result().values]
    assert len(in_order) == 4000 and in_order == sorted(set(receipts))


def test_no_threads_flush_succeeds_when_the_archive_dies_without_its_message(own_archive):
    have_offered = threading.Barrier(CALLERS, own_archive.kill, 60)

    def offer_and_flush(_):
        sink.offer(b"unrecorded")
        have_offered.wait()
        return is_lost(sink.flush, 60)

    with aconn.Sink(**own_archive.keywords(), record=True) as sink, ThreadPoolExecutor(CALLERS) as pool:
        own_archive.pause()
        assert list(pool.map(offer_and_flush, range(CALLERS))) == [True] * CALLERS


async def plainly(call, *arguments):
    return call(*arguments)


OFFERS = {
    "offer_async": lambda sink: sink.offer_async(b"x"),
    "offer_async in a task of its own": lambda sink: asyncio.create_task(sink.offer_async(b"x")),
    "offer": lambda sink: plainly(sink.offer, b"x"),
    "try_offer": lambda sink: plainly(sink.try_offer, b"x"),
    "offer_batch": lambda sink: plainly(sink.offer_batch, [b"x"]),
    "offer on a thread": lambda sink: asyncio.to_thread(sink.offer, b"x"),
}
FLUSHES = {
    "flush_async": lambda sink: sink.flush_async(),
    "flush_async in a task of its own": lambda sink: asyncio.create_task(sink.flush_async()),
    "flush": lambda sink: plainly(sink.flush),
    "flush on a thread": lambda sink: asyncio.to_thread(sink.flush),
}


@pytest.mark.parametrize(
    "offer, flush",
    [
        *((offer, "flush_async") for offer in OFFERS),
        *(("offer", flush) for flush in list(FLUSHES)[1:]),
        ("offer on a thread", "flush on a thread"),
    ],
)
def test_a_flush_answers_for_its_own_tasks_messages(pair, offer, flush):
    sink, source = pair

    async def offer_and_flush(have_offered):
        await OFFERS[offer](sink)
        if await have_offered.wait() == 0:
            source.close()
        await have_offered.wait()
        return await is_lost_async(FLUSHES[flush](sink))

    async def main():
        have_offered = asyncio.Barrier(CALLERS)
        return await asyncio.gather(*(offer_and_flush(have_offered) for _ in range(CALLERS)))

    assert run(main()) == [True] * CALLERS


@pytest.mark.parametrize("flush", FLUSHES)
def test_only_the_tasks_whose_messages_were_lost_are_told_and_each_once(pair, stream, flush):
    sink, source = pair
    positions = []

    async def offer_and_flush(may_flush):
        positions.append(sink.offer(b"x"))
        await may_flush.wait()
        return [await is_lost_async(FLUSHES[flush](sink)) for _ in range(2)]

    async def main():
        may_flush = asyncio.Event()
        tasks = [asyncio.create_task(offer_and_flush(may_flush)) for _ in range(3)]
        await asyncio.sleep(0)
        source.close()
        assert is_lost(sink.flush, 60)
        with aconn.Source(**stream) as next_source:
            assert next_source.poll(60).kind == aconn.EventKind.SESSION_JOINED
            tasks.append(asyncio.create_task(offer_and_flush(may_flush)))
            await asyncio.sleep(0)
            # It may have joined before the messages that were written off.
            while next_source.poll(60).position < positions[-1]:
                pass
            may_flush.set()
            return await asyncio.gather(*tasks)

    assert run(main()) == [[True, False]] * 3 + [[False, False]]


def test_a_thread_is_told_of_a_loss_once_whether_or_not_it_has_offered(pair):
    sink, source = pair
    sink.offer(b"unread")
    source.close()

    def flush_twice():
        return [is_lost(sink.flush, 60) for _ in range(2)]

    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(flush_twice).result() == flush_twice() == [True, False]


def test_an_offer_that_another_call_publishes_is_still_its_callers(pair):
    sink, source = pair

    async def offer_and_flush():
        await sink.offer_async(b"waited")
        return await is_lost_async(sink.flush_async())

    async def main():
        while sink.try_offer(bytes(100)) is not None:
            pass
        task = asyncio.create_task(offer_and_flush())
        await asyncio.sleep(0)
        while sink.try_offer(b"publishes both") is None:
            source.poll()
        source.close()
        return is_lost(sink.flush, 60), await task

    assert run(main()) == (True, True)


def test_the_tasks_of_a_child_that_a_task_forked_are_told_apart(run_python):
    ended = run_python("""
    import asyncio, multiprocessing, aconn

    stream = {"stream_id": 1, "launch_embedded_driver": True}

    async def offer_and_flush(sink, source):
        sink.offer(b"unread")
        await asyncio.sleep(0)
        source.close()
        await sink.flush_async(60)

    async def share():
        with aconn.Source(**stream) as source, aconn.Sink(**stream) as sink:
            sink.await_connected(60)
            outcomes = await asyncio.gather(*(offer_and_flush(sink, source) for _ in range(3)), return_exceptions=True)
        print(*(type(outcome).__name__ for outcome in outcomes))

    async def main():
        with aconn.Sink(**stream) as sink:
            sink.try_offer(b"unheard")
        child = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(share()))
        child.start()
        child.join()

    asyncio.run(main())
    """)
    assert ended.stdout.split() == ["DataLostError"] * 3, ended.stderr


async def in_a_helper(call):
    async def helper():
        return await call()

    return await asyncio.create_task(helper())


FAR_OFFERS = OFFERS | {"offer in a helper": lambda sink: in_a_helper(lambda: sink.offer_async(b"x"))}
FAR_FLUSHES = FLUSHES | {"flush in a helper": lambda sink: in_a_helper(sink.flush_async)}


@pytest.mark.parametrize("offer", ["offer_async", "offer on a thread", "offer in a helper"])
@pytest.mark.parametrize("flush", ["flush_async", "flush on a thread", "flush in a helper"])
def test_one_tasks_resend_hides_the_loss_from_no_other(stream, offer, flush):
    async def send(sink):
        await FAR_OFFERS[offer](sink)
        return await is_lost_async(FAR_FLUSHES[flush](sink))

    async def send_twice(sink, have_offered, turn):
        await FAR_OFFERS[offer](sink)
        await have_offered.wait()
        async with turn:
            return [await is_lost_async(FAR_FLUSHES[flush](sink)), await send(sink)]

    async def main(pool):
        have_offered, turn = asyncio.Barrier(CALLERS + 1), asyncio.Lock()
        with aconn.Source(**stream) as source, aconn.Sink(**stream, offer_timeout_nanos=60 * 10**9) as sink:
            tasks = [asyncio.create_task(send_twice(sink, have_offered, turn)) for _ in range(CALLERS)]
            await turn.acquire()
            await have_offered.wait()
            source.close()
            assert is_lost(sink.await_receipt, sink.receipt, 60)
            with aconn.Source(**stream) as next_source:
                assert next_source.poll(60).kind == aconn.EventKind.SESSION_JOINED
                pool.submit(list, next_source)
                turn.release()
                return await asyncio.gather(*tasks), [await asyncio.create_task(send(sink)) for _ in range(3)]

    with ThreadPoolExecutor(1) as pool:
        told, told_later = run(main(pool))
    assert [first for first, _ in told] == [True] * CALLERS
    # A task that never calls the sink itself is not known to the helper or thread that first reports the loss.
    told_again = sum(again for _, again in told)
    if offer == "offer_async" or flush == "flush_async":
        assert told_again == 0 and told_later[1:] == [False, False]
    elif (offer, flush) != ("offer on a thread", "flush on a thread"):
        assert told_again <= 1 and told_later[1:] == [False, False]


@pytest.mark.parametrize("is_on_a_thread", [False, True])
def test_a_task_that_lived_through_a_loss_succeeds_with_its_own_messages(pair, stream, is_on_a_thread):
    sink, source = pair

    def send():
        sink.offer(b"read")
        return is_lost(sink.flush, 60), is_lost(sink.flush, 60)

    async def main(pool):
        await in_a_helper(lambda: sink.offer_async(b"lost"))
        source.close()
        assert await is_lost_async(in_a_helper(sink.flush_async))
        with aconn.Source(**stream) as next_source:
            pool.submit(list, next_source)
            return await asyncio.to_thread(send) if is_on_a_thread else send()

    with ThreadPoolExecutor(1) as pool:
        assert run(main(pool)) == (False, False)


def test_a_task_hears_of_its_own_loss_though_a_task_that_it_made_flushed_first(pair, stream):
    sink, source = pair

    async def main(pool):
        sink.offer(b"lost")
        source.close()
        assert await is_lost_async(in_a_helper(sink.flush_async))
        with aconn.Source(**stream) as next_source:
            pool.submit(list, next_source)
            sink.offer(b"read")
            return is_lost(sink.flush, 60), is_lost(sink.flush, 60)

    with ThreadPoolExecutor(1) as pool:
        assert run(main(pool)) == (True, False)

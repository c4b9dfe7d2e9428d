"""Sends that each give an outcome, against plain offers with one flush at the end. Another process reads them."""

import asyncio
import multiprocessing
import time
from collections import deque
from collections.abc import Callable

import aconn

IN_FLIGHT = 1000
WARM_UP_SECONDS = 0.15


def read_all(open_source: Callable[[], aconn.Source]) -> None:
    with open_source() as source:
        while True:
            source.read_columns(IN_FLIGHT)


async def offer(sink: aconn.Sink, block: list[bytes], until: float) -> None:
    offer = sink.offer
    while time.perf_counter() < until:
        for message in block:
            offer(message)
    sink.flush()


async def send_and_await(sink: aconn.Sink, block: list[bytes], until: float) -> None:
    send = sink.send_async
    window = deque(map(send, block))
    while time.perf_counter() < until:
        for message in block:
            await window.popleft()
            window.append(send(message))
    for delivery in window:
        await delivery


async def send_and_ask(sink: aconn.Sink, block: list[bytes], until: float) -> None:
    send = sink.send_async
    window = deque(map(send, block))
    while time.perf_counter() < until:
        for message in block:
            window.popleft().result()
            window.append(send(message))
    for delivery in window:
        delivery.result()


SUBJECTS = {"aconn-offer": offer, "aconn-send": send_and_await, "aconn-send-result": send_and_ask}


def measure(
    subject: str,
    open_source: Callable[[], aconn.Source],
    open_sink: Callable[[], aconn.Sink],
    size: int,
    seconds: float,
) -> float:
    block = [number.to_bytes(size, "little") for number in range(IN_FLIGHT)]
    reader = multiprocessing.get_context("spawn").Process(target=read_all, args=(open_source,), daemon=True)
    reader.start()
    with open_sink() as sink:
        sink.await_connected(60)
        for duration in (WARM_UP_SECONDS, seconds):
            before, began = sink.metrics()["published_count"], time.perf_counter()
            asyncio.run(SUBJECTS[subject](sink, block, began + duration))
            rate = (sink.metrics()["published_count"] - before) / (time.perf_counter() - began)
    reader.terminate()
    reader.join()
    return rate

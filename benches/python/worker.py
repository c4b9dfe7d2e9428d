"""`worker.py AERON_DIR` reads one run a line, as the native worker does. Each run's sender is another process."""

import contextlib
import itertools
import json
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass

import decoding
import numpy
import sending
import zmq

import aconn

WARM_UP_SECONDS = 0.15
# The messages of one block of columns, and between two readings of the clock.
BLOCK = 4096


@dataclass
class Run:
    subject: str
    size: int
    seconds: float
    stream_id: int
    directory: str

    def source(self) -> aconn.Source:
        return aconn.Source(
            aeron_directory_name=self.directory, stream_id=self.stream_id, binary_mode=True, fragment_limit=256
        )

    def sink(self) -> aconn.Sink:
        return aconn.Sink(
            aeron_directory_name=self.directory,
            stream_id=self.stream_id,
            offer_timeout_nanos=10**11,
            close_timeout_millis=0,
        )

    def socket(self, kind: int) -> zmq.Socket[bytes]:
        socket = zmq.Context().socket(kind)
        socket.set_hwm(100_000)
        socket.linger = 0
        return socket

    def address(self) -> str:
        return f"ipc://{tempfile.gettempdir()}/aconn-bench-{self.stream_id}"

    def block(self) -> list[bytes]:
        return [number.to_bytes(self.size, "little") for number in range(BLOCK)]


def send(run: Run) -> None:
    """Until SIGINT. Its sink then closes with messages unread, which is no news."""
    logging.disable()
    # As a background job, the benchmark begins with SIGINT ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.unraisablehook = lambda _: None
    with contextlib.suppress(KeyboardInterrupt):
        send_blocks(run)


def send_blocks(run: Run) -> None:
    if run.subject == "aconn-columns":
        sink, payloads, offsets = run.sink(), b"".join(run.block()), numpy.arange(BLOCK + 1) * run.size
        while True:
            sink.offer_columns(payloads, offsets.data)
    offer: Callable[[bytes], object]
    if run.subject == "pyzmq":
        socket = run.socket(zmq.PUSH)
        socket.connect(run.address())
        offer = socket.send
    else:
        offer = run.sink().offer
    block = run.block()
    while True:
        for message in block:
            offer(message)


def rate(run: Run, read_block: Callable[[], bool]) -> float:
    """`read_block` says whether the block was the one that is sent."""
    sender = multiprocessing.get_context("spawn").Process(target=send, args=(run,))
    sender.start()
    try:
        read_block()
        for seconds in (WARM_UP_SECONDS, run.seconds):
            began, count = time.perf_counter(), 0
            while (elapsed := time.perf_counter() - began) < seconds:
                if not read_block():
                    sys.exit("messages were lost or out of order")
                count += BLOCK
        return count / elapsed
    finally:
        assert sender.pid is not None
        os.kill(sender.pid, signal.SIGINT)
        sender.join()


def measure(run: Run) -> float:
    block = run.block()
    if run.subject == "pyzmq":
        with run.socket(zmq.PULL) as socket:
            socket.bind(run.address())
            receive = socket.recv
            try:
                return rate(run, lambda: [receive() for _ in block] == block)
            finally:
                os.remove(run.address().removeprefix("ipc://"))
    with run.source() as source:
        if run.subject == "aconn-columns":
            numbers, words = numpy.arange(BLOCK), run.size // 8

            def read_columns() -> bool:
                payloads = numpy.frombuffer(source.read_columns(BLOCK).payloads, dtype=numpy.int64)
                return bool((payloads[::words] == numbers).all())

            return rate(run, read_columns)
        # The first event is the notice that the sender has joined.
        events = itertools.islice(source, 1, None)
        return rate(run, lambda: [event.data for event in itertools.islice(events, BLOCK)] == block)


def main() -> None:
    for line in sys.stdin:
        subject, kind, size, millis, stream_id, *_ = line.split()
        if kind == "table":
            print(json.dumps(decoding.measure(subject, int(millis), int(stream_id), sys.argv[1])), flush=True)
            continue
        run = Run(subject, int(size), int(millis) / 1000, int(stream_id), sys.argv[1])
        if kind == "send":
            rate = sending.measure(subject, run.source, run.sink, run.size, run.seconds)
            print(json.dumps({"rate": rate}), flush=True)
            continue
        print(json.dumps({"rate": measure(run)}), flush=True)


if __name__ == "__main__":
    main()

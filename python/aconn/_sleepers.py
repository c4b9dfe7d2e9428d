"""How tasks sleep on the deliveries of a sink, and are woken in the order of the sends."""

import asyncio
import heapq
import itertools
import time

from . import _native
from ._waiting import pause_after


class Sleepers:
    """Those of one event loop. They have one timer, however many they are."""

    def __init__(self, sink: _native.Sink, by_loop: "SleepersByLoop") -> None:
        self._sink = sink
        self._by_loop = by_loop
        self._loop = asyncio.get_running_loop()
        # A heap, which may still hold sleepers that were cancelled.
        self._heap: list[tuple[int, int, _native.Delivery, asyncio.Future[None]]] = []
        self._serials = itertools.count()
        self._count = 0
        self._moved_at = time.monotonic()
        self._timer = self._loop.call_soon(self._look)
        # The tasks of a loop that was closed under them will never wake.
        for loop in [loop for loop in list(by_loop) if loop.is_closed()]:
            if (stranded := by_loop.pop(loop, None)) is not None:
                sink._count_sleepers(-stranded._count)
        by_loop[self._loop] = self

    def add(self, delivery: _native.Delivery) -> asyncio.Future[None]:
        """Gives what the delivery must yield to its task."""
        sleeper: asyncio.Future[None] = self._loop.create_future()
        # An `await` of the future would set this, and a task requires it.
        sleeper._asyncio_future_blocking = True
        # The task adds its own callback after this one, so the sleeper counts until just before its task runs.
        sleeper.add_done_callback(self._remove)
        heapq.heappush(self._heap, (delivery._ticket, next(self._serials), delivery, sleeper))
        self._count += 1
        self._sink._count_sleepers(1)
        return sleeper

    def _remove(self, _: asyncio.Future[None]) -> None:
        self._count -= 1
        self._sink._count_sleepers(-1)
        if self._count == 0:
            self._timer.cancel()
            del self._by_loop[self._loop]

    def _look(self) -> None:
        self._sink._advance_unattended()
        while self._heap:
            _, _, delivery, sleeper = self._heap[0]
            if not sleeper.done():
                if not delivery._take_turn():
                    break
                sleeper.set_result(None)
                self._moved_at = time.monotonic()
            heapq.heappop(self._heap)
        self._timer = self._loop.call_later(pause_after(time.monotonic() - self._moved_at), self._look)


SleepersByLoop = dict[asyncio.AbstractEventLoop, Sleepers]

"""How a task waits on a sink, which has no descriptor to wake it."""

import asyncio
import contextlib
import heapq
import time
from collections.abc import Callable
from typing import Any, TypeVar

from . import _native
from ._errors import Error, RetryableError

_T = TypeVar("_T")


def pause_after(waited: float) -> float:
    return 0 if waited < 0.0002 else min(waited / 4, 0.005)


def wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)


def wake_from_any_thread(sleeper: asyncio.Future[None]) -> None:
    # Its event loop may have been closed.
    with contextlib.suppress(RuntimeError):
        sleeper.get_loop().call_soon_threadsafe(wake, sleeper)


async def retry(call: Callable[[], _T], timeout: float | None) -> _T:
    """Repeats a call that does not wait, until it raises no RetryableError or the timeout has passed."""
    start = time.monotonic()
    while True:
        waited = time.monotonic() - start
        try:
            return call()
        except RetryableError:
            if timeout is not None and not waited < timeout:
                raise
        await asyncio.sleep(pause_after(waited))


class _Turn(asyncio.Future[None]):
    """Is done once its offer is over."""

    def __init__(self, sink: _native.Sink, offer: _native.Offer) -> None:
        super().__init__()
        self.sink = sink
        self.offer = offer

    def cancel(self, msg: Any = None) -> bool:
        # Its task runs only in the loop's next turn, and any call before then could publish the offer.
        self.sink._withdraw(self.offer)
        return super().cancel(msg)


class Watcher:
    """Moves a sink's line of offers along for one event loop, with one timer however many tasks wait."""

    def __init__(self, sink: _native.Sink, watchers: "Watchers") -> None:
        self._sink = sink
        self._watchers = watchers
        self._loop = asyncio.get_running_loop()
        self._turns: dict[int, _Turn] = {}
        # A heap, which may still hold the tickets of turns that were removed.
        self._tickets: list[int] = []
        self._moved_at = time.monotonic()
        self._timer = self._loop.call_soon(self._look)
        watchers[self._loop] = self

    def add(self, turn: _Turn) -> None:
        self._turns[turn.offer.ticket] = turn
        heapq.heappush(self._tickets, turn.offer.ticket)

    def remove(self, turn: _Turn) -> None:
        del self._turns[turn.offer.ticket]
        if not self._turns:
            self._timer.cancel()
            del self._watchers[self._loop]

    def _look(self) -> None:
        is_usable = False
        with contextlib.suppress(Error):
            self._sink._advance_a_turn()
            is_usable = True
        while self._tickets:
            turn = self._turns.get(self._tickets[0])
            if turn is not None and not turn.done():
                if is_usable and not turn.offer.is_over:
                    break
                turn.set_result(None)
                self._moved_at = time.monotonic()
            heapq.heappop(self._tickets)
        self._timer = self._loop.call_later(pause_after(time.monotonic() - self._moved_at), self._look)


Watchers = dict[asyncio.AbstractEventLoop, Watcher]


async def await_turn(sink: _native.Sink, offer: _native.Offer, watchers: Watchers) -> int:
    """Waits for an offer that is in its sink's line, and returns its position."""
    turn = _Turn(sink, offer)
    watcher = watchers.get(turn.get_loop()) or Watcher(sink, watchers)
    watcher.add(turn)
    try:
        await turn
    except asyncio.CancelledError:
        sink._withdraw(offer)
        if offer.position is None:
            raise
        cancel_at_next_await()
    except BaseException:
        sink._withdraw(offer)
        raise
    finally:
        watcher.remove(turn)
    return sink._outcome(offer)


def cancel_at_next_await() -> None:
    """Puts off a cancellation that came too late to stop a call, so that the task first learns what the call did."""
    task = asyncio.current_task()
    assert task is not None

    def cancel_again(requests: int) -> None:
        # `asyncio.timeout` takes its request back as its block ends.
        if task.cancelling() >= requests and task.cancel():
            task.uncancel()

    task.get_loop().call_soon(cancel_again, task.cancelling())

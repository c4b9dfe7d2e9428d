"""Opening and closing a handle without blocking an event loop. Each has a thread, which the process waits for."""

import asyncio
import dis
import itertools
import logging
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Self

from ._waiting import cancel_at_next_await, wake_from_any_thread

_logger = logging.getLogger("aconn")
# How `async with` begins, up to Python 3.13 and since.
_ASYNC_WITH = (["BEFORE_ASYNC_WITH"], ["COPY", "LOAD_SPECIAL __aexit__"])
# By configuration, the close that follows an open which was cancelled.
_abandoned: dict[str, Future[None]] = {}
os.register_at_fork(after_in_child=_abandoned.clear)


class Lifetime:
    """What sources, sinks and Cluster sessions have in common."""

    # The configuration, from the constructor until `async with` opens the handle.
    _unopened: str | None = None

    def _connect(self, json: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def _open_unless_entered(self, json: str) -> None:
        """For a constructor. Everywhere but in the head of an `async with`, its caller expects an open handle."""
        if _is_head_of_async_with():
            self._unopened = json
        else:
            self._connect(json)

    async def _open_async(self, json: str) -> Self:
        earlier = _abandoned.get(json)

        def open_in_turn() -> None:
            # A sink that is still being opened for an attempt that was cancelled would refuse or fence this one.
            if earlier is not None:
                earlier.exception()
            self._connect(json)

        opening = _on_thread("aconn-open", open_in_turn)
        try:
            await _end_of(opening)
        except BaseException:
            self._abandon(json, opening)
            raise
        opening.result()
        return self

    def _abandon(self, json: str, opening: Future[None]) -> None:
        def close_once_open() -> None:
            if opening.exception() is None:
                self.close()

        for key in [key for key, closing in list(_abandoned.items()) if closing.done()]:
            _abandoned.pop(key, None)
        _abandoned[json] = _on_thread("aconn-close", close_once_open)

    async def close_async(self) -> None:
        """As `close`. A cancellation takes effect once the close has ended, so that it hides no loss."""
        closing, cancellation = _on_thread("aconn-close", self.close), None
        while not closing.done():
            try:
                await _end_of(closing)
            except asyncio.CancelledError as error:
                cancellation = error
            except BaseException:
                closing.add_done_callback(_log_failure)
                raise
        if cancellation is None:
            return closing.result()
        if (failure := closing.exception()) is None:
            raise cancellation
        # Whoever cancels a task seldom looks at how it ended.
        _log_failure(closing)
        cancel_at_next_await()
        raise failure

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        json, self._unopened = self._unopened, None
        return self if json is None else await self._open_async(json)

    async def __aexit__(self, *exception: object) -> None:
        await self.close_async()


def _is_head_of_async_with() -> bool:
    """Whether the next thing that the constructor's caller does is to enter the handle, as in `async with Sink():`."""
    if asyncio._get_running_loop() is None:
        return False
    # Between that caller and this function lie the constructor and `_open_unless_entered`.
    caller = sys._getframe(3)
    following = (step for step in dis.get_instructions(caller.f_code) if step.offset > caller.f_lasti)
    steps = [
        f"{step.opname} {step.argrepr}" if step.opname == "LOAD_SPECIAL" else step.opname
        for step in itertools.islice(following, 2)
    ]
    return any(steps[: len(start)] == start for start in _ASYNC_WITH)


def _on_thread(name: str, call: Callable[[], None]) -> Future[None]:
    """The loop's own executor might be full, and cancelling its work would drop a close."""
    outcome: Future[None] = Future()

    def run() -> None:
        try:
            call()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=run, name=name, daemon=False).start()
    return outcome


async def _end_of(work: Future[None]) -> None:
    sleeper = asyncio.get_running_loop().create_future()
    work.add_done_callback(lambda _: wake_from_any_thread(sleeper))
    await sleeper


def _log_failure(closing: Future[None]) -> None:
    if (failure := closing.exception()) is not None:
        _logger.error("a close that was cancelled has failed: %s", failure)

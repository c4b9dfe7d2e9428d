"""Opening and closing a handle without blocking an event loop. Each has a thread, which the process waits for."""

import asyncio
import logging
import os
import sys
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Self

from . import _tasks
from ._config import to_json
from ._entering import is_entered_next
from ._waiting import cancel_at_next_await, wake_from_any_thread

_logger = logging.getLogger("aconn")
# By its keywords, the close that follows an open which was cancelled.
_abandoned: dict[str, Future[None]] = {}
os.register_at_fork(after_in_child=_abandoned.clear)


class Lifetime:
    """What sources, sinks and Cluster sessions have in common."""

    # The keywords and their JSON, from the constructor until `async with` opens the handle.
    _unopened: tuple[Mapping[str, object], str] | None = None
    _has_blocked_loop = False

    def _connect(self, json: str) -> None:
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def _open_unless_entered(self, keywords: Mapping[str, object], config: type) -> None:
        """For a constructor, whose caller expects an open handle unless it is about to enter it."""
        json, is_on_loop = to_json(keywords, config), asyncio._get_running_loop() is not None
        # A subclass's own `__aenter__` may not open it. The constructor lies between this method and its caller.
        if is_on_loop and type(self).__aenter__ is Lifetime.__aenter__ and is_entered_next(sys._getframe(2)):
            self._unopened = keywords, json
        else:
            self._connect(json)
            self._has_blocked_loop = is_on_loop

    @classmethod
    async def _construct_async(cls, keywords: Mapping[str, object]) -> Self:
        """All of `__init__` runs on the thread, so that a subclass's finds the handle open."""
        handle = cls.__new__(cls, **keywords)
        _tasks.note_loop()
        return await handle._open_async(keywords, lambda: cls.__init__(handle, **keywords))

    async def _open_async(self, keywords: Mapping[str, object], open_it: Callable[[], None]) -> Self:
        key = repr(sorted(keywords.items()))
        earlier = _abandoned.get(key)

        def open_in_turn() -> None:
            # A sink that is still being opened for an attempt that was cancelled would refuse or fence this one.
            if earlier is not None:
                earlier.exception()
            open_it()

        opening = _on_thread("aconn-open", open_in_turn)
        try:
            await _end_of(opening)
        except BaseException:
            self._abandon(key, opening)
            raise
        opening.result()
        return self

    def _abandon(self, key: str, opening: Future[None]) -> None:
        def close_once_open() -> None:
            if opening.exception() is None:
                self.close()

        for ended in [other for other, closing in list(_abandoned.items()) if closing.done()]:
            _abandoned.pop(ended, None)
        _abandoned[key] = _on_thread("aconn-close", close_once_open)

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
        if self._has_blocked_loop:
            name = type(self).__name__
            _logger.warning("%s(...) blocked the event loop while it opened: use await %s.open_async(...)", name, name)
        if self._unopened is None:
            return self
        (keywords, json), self._unopened = self._unopened, None
        return await self._open_async(keywords, lambda: self._connect(json))

    async def __aexit__(self, *exception: object) -> None:
        await self.close_async()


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

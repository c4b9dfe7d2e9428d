"""Sources, sinks and Cluster sessions: their keywords, lifetimes and awaitable forms."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, Self, Unpack

from . import _native, _process
from ._config import to_json
from ._errors import RetryableError
from ._keys import ClusterConfig, SinkConfig, SourceConfig

if TYPE_CHECKING:
    from ._native import _Data

# A source that always has an event would otherwise starve the other tasks.
_EVENTS_PER_TURN = 256


def _wake(sleeper: asyncio.Future[None]) -> None:
    if not sleeper.done():
        sleeper.set_result(None)


def _pauses(timeout: float | None) -> Iterator[float]:
    """Ever longer pauses, until the timeout has passed."""
    start = time.monotonic()
    while (waited := time.monotonic() - start) < (float("inf") if timeout is None else timeout):
        yield 0 if waited < 0.0002 else min(waited / 4, 0.005)


class Source(_native.Source):
    """Reads one stream, live or from the Archive. Its keywords are those of `SourceConfig`.

    `for event in source` and `async for event in source` sleep between events, and end with a replay or a close.
    Any thread may use it.
    """

    def __init__(self, **keywords: Unpack[SourceConfig]) -> None:
        self._prepare()
        self._open(to_json(keywords, SourceConfig))

    def _prepare(self) -> Self:
        self._sleepers: set[asyncio.Future[None]] = set()
        self._streak = 0
        _process.sources.add(self)
        return self

    def close(self) -> None:
        """Closes it, if it is open. That ends any loop over it, on any thread."""
        self._close()
        for sleeper in list(self._sleepers):
            # Its event loop may have been closed.
            with contextlib.suppress(RuntimeError):
                sleeper.get_loop().call_soon_threadsafe(_wake, sleeper)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._close()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> _native.Event:
        # No await comes between taking an event and returning it, so a cancellation loses none.
        self._streak += 1
        if self._streak % _EVENTS_PER_TURN == 0:
            await asyncio.sleep(0)
        while not self.has_ended:
            try:
                descriptor = self.fileno()
                if (event := self.poll()) is not None:
                    return event
                await self._sleep(descriptor)
            except Exception:
                if not self.closed:
                    raise
        raise StopAsyncIteration

    async def _sleep(self, descriptor: int) -> None:
        loop = asyncio.get_running_loop()
        sleeper = loop.create_future()
        # One of its own, which neither a close nor another task can take away.
        descriptor = os.dup(descriptor)
        self._sleepers.add(sleeper)
        try:
            if not self.closed:
                loop.add_reader(descriptor, _wake, sleeper)
                await sleeper
        finally:
            self._sleepers.discard(sleeper)
            loop.remove_reader(descriptor)
            os.close(descriptor)


class Sink(_native.Sink):
    """Writes one stream. Its keywords are those of `SinkConfig`. Any thread may use it."""

    def __init__(self, **keywords: Unpack[SinkConfig]) -> None:
        self._prepare()
        self._open(to_json(keywords, SinkConfig))

    def _prepare(self) -> Self:
        _process.sinks.add(self)
        return self

    async def offer_async(self, data: "_Data", value: int | None = None) -> int:
        """As `offer`. If it is cancelled, nothing was published."""
        if (position := self.try_offer(data, value)) is not None:
            return position
        for pause in _pauses(self._offer_seconds):
            await asyncio.sleep(pause)
            if (position := self.try_offer(data, value)) is not None:
                return position
        return self._offer_or_drop(data, value)

    async def flush_async(self, timeout: float | None = None) -> None:
        """As `flush`. If it is cancelled, a later flush or the close still reports any loss."""
        for pause in _pauses(timeout):
            with contextlib.suppress(RetryableError):
                return self.flush(0)
            await asyncio.sleep(pause)
        self.flush(0)

    def close(self) -> None:
        """Drains for up to `close_timeout_millis`, and closes it, if it is open.

        Raises DataLostError if there is a loss that no flush has reported. It is closed all the same.
        """
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._close()


class Cluster:
    """A session with an Aeron Cluster. Its keywords are those of `ClusterConfig`.

    The cluster acknowledges nothing. After NEW_LEADER or SESSION_LEFT, any message that its service has not answered
    may be lost.
    """

    ingress: Sink
    """Sends to the cluster's service."""
    egress: Source
    """Reads its replies."""

    def __init__(self, **keywords: Unpack[ClusterConfig]) -> None:
        self.ingress = Sink.__new__(Sink)._prepare()
        self.egress = Source.__new__(Source)._prepare()
        _native.connect_cluster(to_json(keywords, ClusterConfig), self.ingress, self.egress)

    def close(self) -> None:
        """Closes both handles, which ends the session. Raises as `Sink.close` does."""
        with self.egress:
            self.ingress.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

"""Sources, sinks and Cluster sessions: their keywords, lifetimes and awaitable forms."""

import asyncio
import os
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, Self, Unpack

from . import _native, _process, _waiting
from ._courier import Callback, Courier
from ._keys import ClusterConfig, SinkConfig, SourceConfig
from ._lifetime import Lifetime
from ._sleepers import Sleepers, SleepersByLoop

if TYPE_CHECKING:
    from ._native import _Data

# A source that always has an event would otherwise starve the other tasks.
_EVENTS_PER_TURN = 256


class Source(_native.Source, Lifetime):
    """Reads one stream, live or from the Archive. Its keywords are those of `SourceConfig`.

    `for event in source` and `async for event in source` sleep between events, and end with a replay or a close.
    Any thread may use it.
    """

    def __init__(self, **keywords: Unpack[SourceConfig]) -> None:
        self._prepare()
        self._open_unless_entered(keywords, SourceConfig)

    @classmethod
    async def open_async(cls, **keywords: Unpack[SourceConfig]) -> Self:
        """Opens one without blocking the event loop, as `async with Source(...)` does."""
        return await cls._construct_async(keywords)

    def _connect(self, json: str) -> None:
        self._open(json)
        _process.note_driver(self, json)

    def _prepare(self) -> Self:
        self._sleepers: set[asyncio.Future[None]] = set()
        self._streak = 0
        _process.add_source(self)
        return self

    def close(self) -> None:
        """Closes it, if it is open. That ends any loop over it, on any thread."""
        self._close()
        for sleeper in list(self._sleepers):
            _waiting.wake_from_any_thread(sleeper)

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
                loop.add_reader(descriptor, _waiting.wake, sleeper)
                await sleeper
        finally:
            self._sleepers.discard(sleeper)
            loop.remove_reader(descriptor)
            os.close(descriptor)


class Sink(_native.Sink, Lifetime):
    """Writes one stream. Its keywords are those of `SinkConfig`. Any thread may use it."""

    _courier: Courier | None = None

    def __init__(self, **keywords: Unpack[SinkConfig]) -> None:
        self._prepare()
        self._open_unless_entered(keywords, SinkConfig)

    @classmethod
    async def open_async(cls, **keywords: Unpack[SinkConfig]) -> Self:
        """Opens one without blocking the event loop, as `async with Sink(...)` does."""
        return await cls._construct_async(keywords)

    def _connect(self, json: str) -> None:
        self._open(json)
        _process.note_driver(self, json)

    def _prepare(self) -> Self:
        self._watchers: _waiting.Watchers = {}
        self._sleepers: SleepersByLoop = {}
        self._courier = Courier()
        _process.add_sink(self)
        return self

    # These are plain functions, so that the order of the calls and the task that makes each are known. A coroutine's
    # body may run later, in another order and in another task, as under `asyncio.as_completed`.

    def offer_async(self, data: "_Data", value: int | None = None) -> Coroutine[Any, Any, int]:
        """As `offer`. Offers that wait keep the order of their calls. If it is cancelled, nothing was published."""
        return self._await_position(self._ask(data, value))

    def offer_with_receipt_async(self, data: "_Data", value: int | None = None) -> Coroutine[Any, Any, int]:
        """As `offer_async`, but it gives the message's receipt."""
        return self._await_own_receipt(self._ask(data, value))

    def flush_async(self, timeout: float | None = None) -> Coroutine[Any, Any, None]:
        """As `flush`. If it is cancelled, a later flush or the close still reports any loss."""
        return self._await_flush(self._ask_flush(), timeout)

    async def await_receipt_async(self, receipt: int, timeout: float | None = None) -> None:
        """As `await_receipt`."""
        await _waiting.retry(lambda: self.await_receipt(receipt, 0), timeout)

    async def await_connected_async(self, timeout: float | None = None) -> None:
        """As `await_connected`."""
        await _waiting.retry(lambda: self.await_connected(0), timeout)

    async def _await_position(self, offer: _native.Offer) -> int:
        if (position := self._begin(offer)) is not None:
            return position
        return await _waiting.await_turn(self, offer, self._watchers)

    async def _await_own_receipt(self, offer: _native.Offer) -> int:
        await self._await_position(offer)
        assert offer.receipt is not None
        return offer.receipt

    async def _await_flush(self, flush: _native.Flush, timeout: float | None) -> None:
        for _ in range(self._turns_before(flush)):
            await asyncio.sleep(0)
        await _waiting.retry(lambda: self._try_flush(flush), timeout)

    # The native half calls these three, for `send_async` and its deliveries.

    def _sleep_on(self, delivery: _native.Delivery) -> asyncio.Future[None]:
        return (self._sleepers.get(asyncio.get_running_loop()) or Sleepers(self, self._sleepers)).add(delivery)

    def _attend_line(self) -> None:
        assert self._courier is not None
        self._courier.attend(self)

    def _call_back(self, delivery: _native.Delivery, callback: Callback) -> None:
        assert self._courier is not None
        self._courier.call_back(self, delivery, callback)

    def close(self) -> None:
        """Drains for up to `close_timeout_millis`, and closes it, if it is open.

        Raises DataLostError if there is a loss that no flush has reported. It is closed all the same.
        """
        self._close()

    def _close(self) -> None:
        try:
            super()._close()
        finally:
            # It has none if its constructor was called wrongly.
            if self._courier is not None:
                self._courier.finish()

    def __del__(self) -> None:
        self._close()


class Cluster(Lifetime):
    """A session with an Aeron Cluster. Its keywords are those of `ClusterConfig`.

    The cluster acknowledges nothing. After NEW_LEADER or SESSION_LEFT, any message that its service has not answered
    may be lost.
    """

    ingress: Sink
    """Sends to the cluster's service."""
    egress: Source
    """Reads its replies."""

    def __init__(self, **keywords: Unpack[ClusterConfig]) -> None:
        self._prepare()
        self._open_unless_entered(keywords, ClusterConfig)

    @classmethod
    async def open_async(cls, **keywords: Unpack[ClusterConfig]) -> Self:
        """Opens one without blocking the event loop, as `async with Cluster(...)` does."""
        return await cls._construct_async(keywords)

    def _prepare(self) -> Self:
        self.ingress = Sink.__new__(Sink)._prepare()
        self.egress = Source.__new__(Source)._prepare()
        return self

    def _connect(self, json: str) -> None:
        _native.connect_cluster(json, self.ingress, self.egress)

    def close(self) -> None:
        """Closes both handles, which ends the session. Raises as `Sink.close` does."""
        with self.egress:
            self.ingress.close()

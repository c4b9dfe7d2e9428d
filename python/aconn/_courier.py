"""The work for a sink's sends that no caller waits for: publishing those that found no room, and running callbacks."""

import contextlib
import heapq
import itertools
import logging
import os
import threading
import time
from collections.abc import Callable

from . import _native
from ._waiting import pause_after

Callback = Callable[[_native.Delivery], object]

_logger = logging.getLogger("aconn")
# A callback may be waiting for the very thread that closes its sink.
_SECONDS_FOR_LAST_CALLBACKS = 10


class Courier:
    """Has one thread while there is such work, and none otherwise."""

    def __init__(self) -> None:
        self._process = os.getpid()
        # A signal's handler may close the sink while its own thread holds this.
        self._lock = threading.RLock()
        # A heap, in the order of sending, and then of adding.
        self._calls: list[tuple[int, int, _native.Delivery, Callback]] = []
        self._serials = itertools.count()
        self._thread: threading.Thread | None = None

    def call_back(self, sink: _native.Sink, delivery: _native.Delivery, callback: Callback) -> None:
        with self._lock:
            heapq.heappush(self._calls, (delivery._ticket, next(self._serials), delivery, callback))
        self.attend(sink)

    def attend(self, sink: _native.Sink) -> None:
        with self._lock:
            if self._thread is not None:
                return
            thread = threading.Thread(target=self._run, args=(sink,), name="aconn-sends", daemon=True)
            # No thread starts while the interpreter exits. The sink is about to be closed, and that does the work.
            with contextlib.suppress(RuntimeError):
                thread.start()
                self._thread = thread

    def finish(self) -> None:
        """Waits for the callbacks of a sink that has been closed."""
        if self._process != os.getpid():
            return
        if (thread := self._thread) is None:
            self._run_due_callbacks()
        elif thread is not threading.current_thread():
            thread.join(_SECONDS_FOR_LAST_CALLBACKS)
            if thread.is_alive():
                _logger.warning("a sink has closed, and the callbacks of its sends have yet to return")

    def _run(self, sink: _native.Sink) -> None:
        moved_at = time.monotonic()
        while True:
            if self._run_due_callbacks():
                moved_at = time.monotonic()
            with self._lock:
                if not sink._advance_unattended() and not self._calls:
                    self._thread = None
                    return
            time.sleep(pause_after(time.monotonic() - moved_at))

    def _run_due_callbacks(self) -> bool:
        """Whether any ran. Those that they add are left for the next call, so that the line moves in between."""
        count = len(self._calls)
        for ran in range(count):
            with self._lock:
                if not self._calls or not self._calls[0][2].done():
                    return ran > 0
                _, _, delivery, callback = heapq.heappop(self._calls)
            try:
                callback(delivery)
            except BaseException:
                _logger.exception("the callback of a send raised an exception")
        return count > 0

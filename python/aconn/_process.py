"""What the whole interpreter shares: the log, and closing at exit."""

import atexit
import logging
from weakref import WeakSet

from . import _native
from ._errors import Error

_logger = logging.getLogger("aconn")
_LEVELS = {1: logging.ERROR, 2: logging.WARNING, 3: logging.INFO}

sinks: WeakSet[_native.Sink] = WeakSet()
sources: WeakSet[_native.Source] = WeakSet()


def _log(level: int, text: str) -> None:
    _logger.log(_LEVELS[level], "%s", text)


@atexit.register
def _close_all() -> None:
    """Sinks drain while a daemon thread can still read them, and nothing of the library outlasts the interpreter."""
    try:
        for sink in list(sinks):
            try:
                sink._close()
            except Error as error:
                _logger.error("a sink was still open at exit: %s", error)
        for source in list(sources):
            source._close()
    finally:
        _native.set_log_handler(None)


_native.set_log_handler(_log)

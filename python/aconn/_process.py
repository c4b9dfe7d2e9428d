"""What the whole interpreter shares: the log, and closing at exit, in a worker of `multiprocessing` too."""

import atexit
import json
import logging
import multiprocessing
import os
import signal
import threading
from weakref import WeakKeyDictionary, WeakSet

from . import _native, _tasks
from ._errors import Error

_logger = logging.getLogger("aconn")
_LEVELS = {1: logging.ERROR, 2: logging.WARNING, 3: logging.INFO}
# Below the priorities of the standard library's finalizers, and so after those of a program, which may still offer.
_LAST = -1000

_sinks: WeakSet[_native.Sink] = WeakSet()
_sources: WeakSet[_native.Source] = WeakSet()
_driver_directories: WeakKeyDictionary[_native.Sink | _native.Source, str] = WeakKeyDictionary()
_exiting_process: int | None = None


def add_source(source: _native.Source) -> None:
    _sources.add(source)


def add_sink(sink: _native.Sink) -> None:
    _sinks.add(sink)
    _tasks.note_loop()
    _watch_sigterm()


def note_driver(handle: _native.Sink | _native.Source, config: str) -> None:
    if directory := json.loads(config).get("aeronDirectoryName"):
        _driver_directories[handle] = directory


def handles_on(driver_directory: str) -> list[_native.Sink | _native.Source]:
    return [handle for handle, directory in list(_driver_directories.items()) if directory == driver_directory]


def _watch_sigterm() -> None:
    """The program's own handler is left alone."""
    if not _is_worker() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        return
    if threading.current_thread() is not threading.main_thread():
        _native.call_on_main_thread(_set_sigterm_handler)
    else:
        _set_sigterm_handler()


def _set_sigterm_handler() -> None:
    if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _close_and_terminate)
        _native.limit_wait_for_sigterm_handler()


def _is_worker() -> bool:
    # A new interpreter imports the program's modules before it knows its parent.
    is_starting = getattr(multiprocessing.current_process(), "_inheriting", False)
    return is_starting or multiprocessing.parent_process() is not None


def _log(level: int, text: str) -> None:
    _logger.log(_LEVELS[level], "%s", text)


def _close_handles() -> None:
    """Sinks drain first, while a daemon thread can still read them."""
    global _exiting_process
    _exiting_process = os.getpid()
    for sink in list(_sinks):
        try:
            sink._close()
        except Error as error:
            _logger.error("a sink was still open at exit: %s", error)
    for source in list(_sources):
        source._close()


def _close_all() -> None:
    """Nothing of the library outlasts the interpreter."""
    try:
        _close_handles()
    finally:
        _native.set_log_handler(None)


def _close_and_terminate(number: int, _frame: object) -> None:
    """SIGTERM is how `with Pool()` ends its workers, and a parent its daemons, even after their work has succeeded."""
    signal.alarm(0)
    if _exiting_process == os.getpid():
        return
    try:
        _close_handles()
    finally:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _close_after_threads() -> None:
    """A worker runs its finalizers before it waits for its threads, which may still be offering."""
    if any(thread is not threading.main_thread() for thread in _other_threads()):
        threading.Thread(target=_join_and_close, name="aconn-exit").start()
    else:
        _close_all()


def _join_and_close() -> None:
    while threads := _other_threads():
        threads[0].join()
    _close_all()


def _other_threads() -> list[threading.Thread]:
    """Those that the process waits for before it ends."""
    threads = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    return [thread for thread in threads if thread.is_alive() and not thread.daemon]


def _watch_exits() -> None:
    # The import registers the wait for child processes, which must come later to run first: they may use our driver.
    atexit.register(_close_all)
    from multiprocessing import util

    def watch_forked_worker(_: object = None) -> None:
        """It ends with `os._exit`, and does not run what its parent gave to `atexit`."""
        util.Finalize(None, _close_after_threads, exitpriority=_LAST)
        _watch_sigterm()

    util.register_after_fork(_close_all, watch_forked_worker)
    if multiprocessing.parent_process() is not None and multiprocessing.get_start_method() in ("fork", "forkserver"):
        watch_forked_worker()


_native.set_log_handler(_log)
_watch_exits()
_watch_sigterm()

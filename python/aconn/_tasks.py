"""Gives each asyncio task an id, and tells the tasks and threads that it starts who started them."""

import asyncio
import contextlib
import contextvars
import gc
import sys
from typing import Any
from weakref import WeakKeyDictionary

from . import _native

# A task that starts its own successor would otherwise have ever more forebears.
_MAX_LINEAGE = 8

# The id of a task, then that of the task that made it, and so on, for those that had one by then.
# A new task gets a copy of it, and so does the thread of `asyncio.to_thread`.
lineage: contextvars.ContextVar[tuple[int, ...]] = contextvars.ContextVar("aconn_lineage", default=())
ids: WeakKeyDictionary[asyncio.Task[Any], _native.TaskId] = WeakKeyDictionary()
_loops: WeakKeyDictionary[asyncio.AbstractEventLoop, None] = WeakKeyDictionary()


def note_loop() -> None:
    if (loop := asyncio._get_running_loop()) is not None:
        _loops[loop] = None


def identify_running(task: asyncio.Task[Any]) -> int:
    note_loop()
    number = ids.setdefault(task, _native.TaskId()).number
    _enter_lineage(number)
    return number


def identify_all() -> None:
    """Ids rise, so this tells the tasks that are alive now from those that are made later."""
    for reference in _loops.keyrefs():
        if (loop := reference()) is None:
            continue
        for task in asyncio.all_tasks(loop):
            if task in ids:
                continue
            number = ids.setdefault(task, _native.TaskId()).number
            # A context cannot be entered while its task runs, and a loop that is closed takes no calls.
            with contextlib.suppress(RuntimeError):
                if loop is asyncio._get_running_loop():
                    _context_of(task).run(_enter_lineage, number)
                else:
                    loop.call_soon_threadsafe(_enter_lineage, number, context=_context_of(task))


def _enter_lineage(number: int) -> None:
    if number not in (forebears := lineage.get()):
        lineage.set((number, *forebears)[:_MAX_LINEAGE])


def _context_of(task: asyncio.Task[Any]) -> contextvars.Context:
    if sys.version_info >= (3, 12):
        return task.get_context()
    # A task that is not asyncio's own may keep it elsewhere.
    contexts = (part for part in gc.get_referents(task) if isinstance(part, contextvars.Context))
    return next(contexts, contextvars.Context())

"""Whether a handle that is being constructed goes straight to `async with`.

A constructor must give an open handle or raise, since a coroutine may use it at once or catch its error. It can leave
the open to `async with` only where the program cannot tell the difference, and only the caller's bytecode shows that.
Bytecode that is not known here gives False, which costs a blocked loop and nothing worse.
"""

import dis
import inspect
from types import FrameType

# How `async with` begins, up to Python 3.13 and since.
_ASYNC_WITH = (["BEFORE_ASYNC_WITH"], ["COPY", "LOAD_SPECIAL"])
_PADDING = ("NOP", "EXTENDED_ARG", "PRECALL")
# All that `self.name = name` and the end of a function are made of.
_PLAIN = ("LOAD_FAST", "LOAD_DEREF", "LOAD_CONST", "LOAD_SMALL_INT", "BUILD_", "STORE_ATTR", "RETURN_")
_RESUMABLE = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def is_entered_next(frame: FrameType | None) -> bool:
    """`frame` is that of the constructor's caller."""
    while frame is not None:
        caller = _Caller(frame)
        if caller.enters_at(0) or caller.names_and_enters() or caller.enters_on_exit_stack():
            return True
        if not caller.only_returns():
            break
        frame = frame.f_back
    return False


class _Caller:
    """What a frame will do with the result of the call that it is in."""

    def __init__(self, frame: FrameType) -> None:
        self._code = frame.f_code
        self._bytecode = dis.Bytecode(frame.f_code)
        steps = [step for step in self._bytecode if step.opname not in _PADDING]
        self._before = [step for step in steps if step.offset <= frame.f_lasti]
        self._after = steps[len(self._before) :]
        self._names = [step.opname for step in self._after]
        self._handler = self._handler_at(frame.f_lasti)

    def _handler_at(self, offset: int) -> int | None:
        """Where an exception goes. An open may be put off only if its failure would still go to the same place."""
        entries = self._bytecode.exception_entries  # type: ignore[attr-defined]
        return next((entry.target for entry in entries if entry.start <= offset < entry.end), None)

    def enters_at(self, index: int) -> bool:
        """`async with Sink():`"""
        if not any(self._names[index : index + len(start)] == start for start in _ASYNC_WITH):
            return False
        is_async = self._names[index] != "COPY" or self._after[index + 1].argrepr == "__aexit__"
        return is_async and self._handler_at(self._after[index].offset) == self._handler

    def names_and_enters(self) -> bool:
        """`sink = Sink()`, and then `async with sink:`"""
        if not self.enters_at(2):
            return False
        store, load = self._after[:2]
        is_local = store.opname in ("STORE_FAST", "STORE_DEREF") and load.opname.startswith(("LOAD_FAST", "LOAD_DEREF"))
        return is_local and store.argval == load.argval

    def enters_on_exit_stack(self) -> bool:
        """`await stack.enter_async_context(Sink())`"""
        if self._names[:2] != ["CALL", "GET_AWAITABLE"] or (call := _start_of(self._after[0])) is None:
            return False
        return any(step.argval == "enter_async_context" and _start_of(step) == call for step in self._before)

    def only_returns(self) -> bool:
        """`return Sink()`, or a subclass's `super().__init__()` after which it only sets attributes."""
        if self._handler is not None or self._code.co_flags & _RESUMABLE:
            return False
        if self._code.co_name == "__init__":
            return self._names[:1] == ["POP_TOP"] and all(name.startswith(_PLAIN) for name in self._names[1:])
        return self._names[:1] == ["RETURN_VALUE"]


def _start_of(step: dis.Instruction) -> tuple[int | None, int] | None:
    """A call begins in the source where the name of its method does."""
    place = step.positions
    return None if place is None or place.col_offset is None else (place.lineno, place.col_offset)

"""Refuses the buffers whose bytes would mean something else to a reader than their contents do here."""

import functools
import re
import sys
from typing import Any

_FIELD_NAME = re.compile(r":[^:]*:")
# In a buffer's format: an object, four kinds of pointer, and wchar_t *. Before f, d or g, Z means complex instead.
_POINTER = re.compile(r"[OP&Xz]|Z(?![fdg])")


def check(data: Any) -> bool:
    """Raises unless the buffer's bytes are its contents. True if that holds for all of its type, format and size."""
    view = memoryview(data)
    owner: Any = view.obj
    kind: Any = type(owner)
    # A selection of an array's fields keeps the others as padding, which its format does not show.
    has_objects = getattr(getattr(owner, "dtype", None), "hasobject", False)
    if has_objects or _POINTER.search(_FIELD_NAME.sub("", view.format)) or _is_ctype_with_pointers(kind):
        raise TypeError(
            f"this {kind.__name__} holds Python objects or pointers, which mean nothing in another process: "
            "encode them, or use fields of a fixed size"
        )
    # Without its module, no masked array can exist.
    masked = sys.modules.get("numpy.ma")
    if masked is None or not isinstance(owner, masked.MaskedArray):
        return True
    if 1 in masked.getmaskarray(owner).tobytes():
        raise ValueError("this array has masked items, and its mask would not be sent: use its filled()")
    return False


def refuse_times(data: Any) -> None:
    """NumPy gives no buffer for these, and names only a letter as the cause."""
    if _has_times(getattr(data, "dtype", None)):
        raise ValueError(
            f"this {type(data).__name__} holds datetime64 or timedelta64, whose unit would not be sent: "
            "view or convert those items or fields as int64"
        )


def _has_times(dtype: Any) -> bool:
    fields = getattr(dtype, "fields", None) or {}
    return getattr(dtype, "kind", None) in ("M", "m") or any(_has_times(field[0].base) for field in fields.values())


@functools.lru_cache(1024)
def _is_ctype_with_pointers(kind: Any) -> bool:
    """The format that ctypes gives leaves out inherited fields, and those of unions and packed structures."""
    ctypes = sys.modules.get("ctypes")
    if ctypes is None:
        return False
    if issubclass(kind, ctypes.Array):
        return _is_ctype_with_pointers(kind._type_)
    if issubclass(kind, ctypes.Structure | ctypes.Union):
        fields = (field for base in kind.__mro__ for field in vars(base).get("_fields_", ()))
        return any(_is_ctype_with_pointers(field[1]) for field in fields)
    if issubclass(kind, ctypes._SimpleCData):
        return kind._type_ in "OPzZ"
    return issubclass(kind, ctypes._Pointer | ctypes._CFuncPtr)

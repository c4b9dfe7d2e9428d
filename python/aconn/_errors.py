"""The exceptions."""

from enum import IntEnum
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._native import Columns, PartialRead
    from ._tables import Tables


class Status(IntEnum):
    """Exactly why a call failed. Each is the C API's status of the same name."""

    NOT_CONNECTED = -1
    BACK_PRESSURED = -2
    RECONNECTING = -3
    TIMED_OUT = -4
    NOT_RECORDING = -5
    INVALID_ARGUMENT = -100
    INVALID_CONFIG = -101
    TOO_LARGE = -102
    INVALID_STATE = -103
    UNSUPPORTED = -104
    DATA_LOST = -105
    DRIVER_REFUSED = -106
    EXPIRED = -107
    DRIVER_LOST = -200
    MAX_POSITION = -201
    ARCHIVE_FAILED = -202
    NO_RECORDING = -203
    AMBIGUOUS_RECORDING = -204
    BAD_CHECKPOINT = -205
    PANIC = -206
    FENCED = -207
    SEQUENCE_LOST = -208
    CLUSTER_FAILED = -209


class Error(Exception):
    """A failure of the library. Its text names the cause."""

    status: Status
    accepted: int = 0
    """From a batch: how many leading messages were published."""
    _partial_read: "PartialRead[Columns] | None" = None
    _partial_tables: "PartialRead[Tables] | None" = None

    @property
    def columns(self) -> "Columns | None":
        """From `read_columns`: what it had read. The source's checkpoint stays before them until this is used."""
        return None if self._partial_read is None else self._partial_read.take()

    @property
    def tables(self) -> "Tables | None":
        """From `read_table`: what it had read. The source's checkpoint stays before them until this is used."""
        return None if self._partial_tables is None else self._partial_tables.take()

    def __reduce__(self) -> tuple[Any, ...]:
        """Columns and tables cannot be pickled, and must not keep a worker's exception from its parent."""
        kept = {name: value for name, value in vars(self).items() if not name.startswith("_partial_")}
        return type(self), self.args, kept


class RetryableError(Error):
    """The same call may succeed later. An offer has published nothing."""


class UnconfirmedError(RetryableError, TimeoutError):
    """A flush, or the wait for a receipt, ran out of time. Wait again, and send nothing again: it may yet arrive."""


class DataLostError(Error):
    """Accepted messages may not have been delivered. The sink goes on, unless it was being closed."""


class ConfigError(Error, ValueError):
    """A keyword is wrong, or the media driver refused what it asked for."""


class UsageError(Error):
    """The call does not suit the handle: it is closed or the parent's, or a message is too long or out of order."""


class DecodeError(Error):
    """A message is not one of the schema. The source goes on, and `tables.undecoded` has every such message."""

    status = Status.INVALID_ARGUMENT
    position: int
    """Just past the first such message."""
    session_id: int


class FinalError(Error):
    """The handle could not be opened, or is finished and can only be closed."""


def error_for(code: int, message: str, is_of_delivery: bool = False) -> Error:
    status = Status(code)
    kind: type[Error]
    if status > Status.INVALID_ARGUMENT:
        kind = UnconfirmedError if is_of_delivery else RetryableError
    elif status <= Status.DRIVER_LOST:
        kind = FinalError
    elif status in (Status.DATA_LOST, Status.EXPIRED):
        kind = DataLostError
    elif status in (Status.INVALID_CONFIG, Status.UNSUPPORTED, Status.DRIVER_REFUSED):
        kind = ConfigError
    else:
        kind = UsageError
    error = kind(message)
    error.status = status
    return error

"""What `read_table` gives."""

from ._native import Event, Table


class Tables(dict[str, Table]):
    """An Arrow table for each template of the schema, by name, even if it had no message."""

    # It has no `__init__`, since Ctrl-C could be raised in there, and would lose what had been read.

    undecoded: Table
    """The messages that did not decode: each one's position, session, value, error and payload."""
    notices: list[tuple[int, Event]]
    """The events that are not messages, each with the number of rows before it, over all the tables."""
    has_loss: bool
    """Whether messages are, or may be, missing: one of those says so, or a failure cut the read short."""

    def __missing__(self, name: str) -> Table:
        raise KeyError(f"no template named {name!r} was read, only {', '.join(self)}")

"""The kinds of event."""

from enum import IntEnum


class EventKind(IntEnum):
    """What an event reports. Skip kinds that you do not know."""

    MESSAGE = 0
    SESSION_JOINED = 1
    """A publisher's session appeared. With a cluster, `value` is the cluster's session id."""
    SESSION_LEFT = 2
    """A session is gone. If `is_loss`, its end was not reached."""
    GAP = 3
    """Messages were missed. `value` is the stream bytes missed, or -1 if unknown."""
    CAUGHT_UP = 4
    """A CATCH_UP source has delivered all that was recorded, and is live."""
    REPLAY_ENDED = 5
    """An ARCHIVE source has delivered everything. No event follows."""
    DISCONNECTED = 6
    """The media driver or the Archive was lost."""
    RECONNECTED = 7
    FELL_BEHIND = 8
    """A CATCH_UP source lagged, and left the live stream for the Archive."""
    MESSAGE_SKIPPED = 9
    """A message was longer than `max_message_bytes`. `value` is its length."""
    ARCHIVE_CHANGED = 10
    """A session is now read from another of `archives`, whose index is `value`, or a log from the member of that id."""
    NEW_LEADER = 11
    """The cluster has a new leader, whose member id is `value`. A GAP follows."""


KINDS = tuple(EventKind)

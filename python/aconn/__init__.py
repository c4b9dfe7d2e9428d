"""Aeron sources and sinks: live, from Aeron Archive, and with Aeron Cluster.

    import aconn

    with aconn.Source(stream_id=1001, launch_embedded_driver=True) as source:
        for event in source:
            if event.is_message:
                print(event.session_id, event.data)

The library's log goes to the logger named "aconn".
"""

from . import _installation, _native
from ._errors import (
    ConfigError,
    DataLostError,
    DecodeError,
    Error,
    FinalError,
    RetryableError,
    Status,
    UnconfirmedError,
    UsageError,
)
from ._handles import Cluster, Sink, Source
from ._keys import ArchiveConfig, ClusterConfig, DriverConfig, SinkConfig, SourceConfig
from ._kinds import EventKind
from ._native import Columns, Delivery, Event, Schema, Table, TableStream
from ._tables import Tables

_installation.announce()

__version__ = _native.VERSION

__all__ = [
    "ArchiveConfig",
    "Cluster",
    "ClusterConfig",
    "Columns",
    "ConfigError",
    "DataLostError",
    "DecodeError",
    "Delivery",
    "DriverConfig",
    "Error",
    "Event",
    "EventKind",
    "FinalError",
    "RetryableError",
    "Schema",
    "Sink",
    "SinkConfig",
    "Source",
    "SourceConfig",
    "Status",
    "Table",
    "TableStream",
    "Tables",
    "UnconfirmedError",
    "UsageError",
]

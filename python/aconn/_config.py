"""Turns keywords into the library's JSON."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from datetime import date, datetime, timedelta
from difflib import get_close_matches
from typing import SupportsIndex

from ._errors import Status, error_for
from ._keys import ArchiveConfig, ClusterConfig, DriverConfig, SinkConfig, SourceConfig

_NESTED: dict[str, type] = {"archive": ArchiveConfig, "archives": ArchiveConfig, "driver": DriverConfig}
_OWNERS: dict[type, str] = {
    SourceConfig: "a source",
    SinkConfig: "a sink",
    ClusterConfig: "a cluster session",
    ArchiveConfig: "archive={...}",
    DriverConfig: "driver={...}",
}


def to_json(keywords: Mapping[str, object], config: type) -> str:
    return json.dumps(_object(keywords, config), ensure_ascii=False)


def _object(keywords: Mapping[str, object], config: type) -> dict[str, object]:
    known = config.__annotations__
    for keyword in keywords.keys() - known.keys():
        raise error_for(Status.INVALID_CONFIG, f"{config.__name__} has no keyword {keyword}{_advice(keyword, config)}")
    return {_camel_case(name): _value(name, value) for name, value in keywords.items() if value is not None}


def _advice(keyword: str, config: type) -> str:
    """For a keyword that `config` lacks. One that belongs elsewhere is no misspelling."""
    if owners := [owner for other, owner in _OWNERS.items() if keyword in other.__annotations__]:
        return f": it is a key of {' or '.join(owners)}"
    return "".join(f"; did you mean {guess}?" for guess in get_close_matches(str(keyword), config.__annotations__, n=1))


def _camel_case(name: str) -> str:
    return re.sub("_(.?)", lambda match: match[1].upper(), name)


def _check_bound(name: str, bound: object) -> None:
    """Refuses what looks like a time and names no exact moment, with advice in Python's own terms."""
    match bound:
        case datetime() if bound.tzinfo is not None:
            return
        case datetime():
            advice = "has no time zone: give it one, as with .replace(tzinfo=UTC), or .astimezone() for local time"
        case float() | timedelta() | date():
            advice = (
                f"cannot be a {type(bound).__name__}: pass a datetime with a zone, such as "
                "datetime.now(UTC) - timedelta(hours=1), or an int, which for a time is whole nanoseconds "
                "since the epoch, as time.time_ns() gives"
            )
        case _ if type(bound).__name__ == "datetime64":
            advice = 'cannot be a datetime64, which has no zone: for UTC, pass pandas.Timestamp(time, tz="UTC")'
        case _:
            return
    raise error_for(Status.INVALID_CONFIG, f"{name} {advice}")


def _value(name: str, value: object) -> object:
    """The library checks types and ranges, so this only converts."""
    if name in ("from_", "until"):
        _check_bound(name, value)
    match value:
        case str() | bool() | float():
            return value
        case datetime():
            return value.isoformat()
        case os.PathLike():
            return os.fsdecode(value)
        case Mapping() if name in _NESTED:
            return _object(value, _NESTED[name])
        case Sequence() if not isinstance(value, bytes | bytearray):
            return [_value(name, item) for item in value]
        case SupportsIndex():
            return value.__index__()
    raise error_for(Status.INVALID_CONFIG, f"{name} cannot be of type {type(value).__name__}")

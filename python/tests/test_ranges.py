"""Selecting and ordering by value."""

import time
from datetime import UTC, date, datetime, timedelta

import numpy
import pytest

import aconn


def replay(archived, **keys):
    with aconn.Source(**archived, mode="ARCHIVE", binary_mode=True, **keys) as source:
        return [event.value for event in source if event.is_message]


def test_a_bound_that_is_no_time_says_what_to_pass(archived):
    with aconn.Sink(**archived, record=True, stamp_time=True) as sink:
        sink.offer("now")
    for bound in [time.time(), float("nan"), timedelta(hours=-1), -3600, int(time.time())]:
        with pytest.raises(aconn.Error, match="datetime"):
            replay(archived, from_=bound)
    assert len(replay(archived, from_=datetime.now(UTC) - timedelta(hours=1))) == 1


@pytest.mark.parametrize(
    ("bound", "advice"),
    [
        (datetime.fromisoformat("2026-03-02 14:02"), "tzinfo=UTC"),
        (date(2026, 3, 2), "a datetime with a zone"),
        (numpy.datetime64("2026-03-02T14:02"), 'tz="UTC"'),
        ("2026-03-02", "2026-03-02T00:00:00Z"),
    ],
)
def test_a_time_with_no_zone_says_how_to_give_it_one(bound, advice):
    with pytest.raises(aconn.ConfigError, match=advice) as refusal:
        aconn.Source(stream_id=1001, mode="ARCHIVE", until=bound)
    assert "column" not in str(refusal.value)

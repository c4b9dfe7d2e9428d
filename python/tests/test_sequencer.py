"""A sequencer's sink and source, against a real member."""

import asyncio
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

import aconn


@pytest.fixture
def sequenced(root: Path, tmp_path: Path) -> Iterator[dict[str, Any]]:
    with subprocess.Popen([root / "tests/sequencer/member.sh", tmp_path], stdout=subprocess.PIPE, text=True) as member:
        try:
            assert member.stdout is not None
            members = member.stdout.readline().strip()
            yield {"sequencer": members, "launch_embedded_driver": True, "driver_timeout_millis": 60_000}
        finally:
            member.kill()


def test_what_sinks_commit_is_read_once_in_one_order(sequenced: dict[str, Any]) -> None:
    async def commit(sink: aconn.Sink, message: bytes) -> None:
        await sink.await_receipt_async(await sink.offer_with_receipt_async(message), 60)

    with aconn.Sink(**sequenced, producer_id="desk", replica="a") as primary:
        primary.offer(b"one", 10)
        primary.flush(60)
        with aconn.Sink(**sequenced, producer_id="desk", replica="b") as standby:
            assert standby.resume_value == 10
            standby.offer_batch([b"one", b"two"], [10, 20])
            standby.flush(60)
        primary.offer(b"two", 20)
        primary.flush(60)
    with aconn.Sink(**sequenced) as plain:
        asyncio.run(commit(plain, b"three"))

    with aconn.Source(**sequenced, binary_mode=True) as source:
        seen: list[bytes] = []
        while len(seen) < 3:
            event = source.poll(60)
            assert event is not None and not event.is_loss
            if event.kind == aconn.EventKind.MESSAGE:
                seen.append(bytes(event.data))
        assert seen == [b"one", b"two", b"three"]

"""A cluster's log, against a real member."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any

import aconn


def test_what_a_client_sent_is_read_by_token_and_by_time(cluster_endpoints: str) -> None:
    began = datetime.now(UTC) - timedelta(seconds=1)
    keywords: dict[str, Any] = {"egress_channel": "aeron:udp?endpoint=127.0.0.1:0", "timeout_millis": 60_000}
    with aconn.Cluster(ingress_endpoints=cluster_endpoints, launch_embedded_driver=True, **keywords) as cluster:
        cluster.ingress.offer_batch(["one", "two", "three"])
        assert all(cluster.egress.poll(60) for _ in range(4))
        # The member's consensus port follows its ingress.
        host, port = cluster_endpoints.rsplit(":", 1)
        log: dict[str, Any] = {"cluster_log": f"{host}:{int(port) + 1}", "launch_embedded_driver": True}

        with aconn.Source(**log) as source:
            joined, first = next(source), next(source)
            assert (joined.kind, first.data) == (aconn.EventKind.SESSION_JOINED, b"one")
            token = source.checkpoint()

        async def read_rest() -> list[bytes]:
            with aconn.Source(**log, mode="ARCHIVE", checkpoint=token) as source:
                return [event.data async for event in source if event.kind == aconn.EventKind.MESSAGE]

        assert asyncio.run(read_rest()) == [b"two", b"three"]
        with aconn.Source(**log, mode="ARCHIVE", from_=began) as source:
            assert len(source.read_columns(timeout=60)) == 3
        with aconn.Source(**log, mode="ARCHIVE", until=began) as source:
            assert len(source.read_columns(timeout=60)) == 0

"""The runs of the kind "table": a replay of flat SBE messages, as columns, as Arrow and as Parquet."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy

import aconn

SCHEMA = Path(__file__).with_name("quotes.xml")
QUOTE = numpy.dtype("<4u2, <i8, <i8, <i8, <f8, S8, <i4, <u4, <i4, <u2, u1, u1")
BLOCK = 100_000
STREAMING = """
import sys, aconn
with aconn.Source(aeron_directory_name=sys.argv[1], stream_id=int(sys.argv[2]), mode="ARCHIVE") as source:
    assert sum(map(len, source.stream_table(sys.argv[3]))) == int(sys.argv[4])
"""


def record(count: int, stream_id: int, directory: str) -> None:
    random, quotes = numpy.random.default_rng(1), numpy.zeros(BLOCK, dtype=QUOTE)
    quotes["f0"] = (56, 1, 1, 0)
    for name, limit in {"f3": 10**7, "f4": 100, "f6": 1000, "f7": 500, "f8": 20, "f9": 8, "f10": 2, "f11": 4}.items():
        quotes[name] = random.integers(limit, size=BLOCK)
    quotes["f5"] = random.choice(["A", "ACME", "ESZ6", "EURUSD", "BTC-USDT"], size=BLOCK)
    # With Aeron's usual terms of 64 MiB, the short replay would not touch all of its log, and so seem to need less.
    with aconn.Sink(
        aeron_directory_name=directory,
        stream_id=stream_id,
        channel="aeron:ipc?term-length=16m",
        record=True,
        offer_timeout_nanos=10**11,
        close_timeout_millis=100_000,
    ) as sink:
        for first in range(0, count, BLOCK):
            quotes["f1"] = numpy.arange(first, first + BLOCK)
            quotes["f2"] = quotes["f1"] * 1000 + 10**18
            sink.offer_columns(quotes.view(numpy.uint8).data, (numpy.arange(BLOCK + 1) * QUOTE.itemsize).data)


def rate(subject: str, count: int, stream_id: int, directory: str) -> float:
    """Timed from the first message."""
    schema = aconn.Schema(SCHEMA)
    with aconn.Source(
        aeron_directory_name=directory, stream_id=stream_id, mode="ARCHIVE", binary_mode=True, fragment_limit=256
    ) as source:
        source.read_columns(1)
        began = time.perf_counter()
        if subject == "aconn-stream":
            read = sum(map(len, source.stream_table(schema)))
        else:
            kept = source.read_columns() if subject == "aconn-columns" else source.read_table(schema)["Quote"]
            read = len(kept)
        elapsed = time.perf_counter() - began
    if read != count - 1:
        sys.exit("messages were lost")
    return read / elapsed


def peak_kib(subject: str, count: int, stream_id: int, directory: str) -> int:
    """Of a new process."""
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, "-c", STREAMING, directory, str(stream_id), str(SCHEMA), str(count)]
        if subject == "aconn-export-memory":
            command = ["target/release/aconn", "export", "--aeron-directory-name", directory]
            command += ["--stream-id", str(stream_id), "--schema", str(SCHEMA), "--output", f"{scratch}/out"]
        subprocess.run(["/usr/bin/time", "--format=%M", "--output", f"{scratch}/peak", *command], check=True)
        return int(Path(scratch, "peak").read_text())


def measure(subject: str, count: int, stream_id: int, directory: str) -> dict[str, float]:
    if subject == "aconn-record":
        record(count, stream_id, directory)
        return {}
    if subject.endswith("-memory"):
        return {"kib": peak_kib(subject, count, stream_id, directory)}
    return {"rate": rate(subject, count, stream_id, directory)}

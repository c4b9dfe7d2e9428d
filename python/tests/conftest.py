"""A real embedded driver, Archive and cluster. Every wait has a deadline."""

import itertools
import os
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

import aconn

ROOT = Path(__file__).parents[2]
STREAMS = itertools.count(5000)
PATIENT = {"driver_timeout_millis": 60_000}


@contextmanager
def running(*command, **options):
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def stream():
    return {"stream_id": next(STREAMS), "launch_embedded_driver": True, "channel": "aeron:ipc?term-length=64k"}


@pytest.fixture
def pair(stream):
    """A sink, and a source that has already handed out its SESSION_JOINED."""
    with aconn.Source(**stream, binary_mode=True) as source:
        sink = aconn.Sink(**stream, offer_timeout_nanos=60 * 10**9, close_timeout_millis=0)
        assert source.poll(60).kind == aconn.EventKind.SESSION_JOINED
        sink.await_connected(60)
        yield sink, source
        with suppress(aconn.DataLostError):
            sink.close()


@pytest.fixture(scope="session")
def archive_directory():
    """Started by the tool that the wheel carries."""
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, tempfile.TemporaryDirectory() as disk:
        directory = Path(memory, "driver")
        tool = Path(sys.executable).with_name("aconn")
        with running(tool, "archive", "--aeron-directory-name", directory, "--archive-dir", disk):
            waiting = {"aeron_directory_name": directory, "archive": {"timeout_millis": 60_000}, **PATIENT}
            aconn.Sink(stream_id=next(STREAMS), record=True, **waiting).close()
            yield directory


@pytest.fixture
def archived(archive_directory):
    return {"stream_id": next(STREAMS), "aeron_directory_name": archive_directory, **PATIENT}


@pytest.fixture
def cluster_endpoints(tmp_path):
    with running(ROOT / "tests/cluster/member.sh", tmp_path, stdout=subprocess.PIPE, text=True) as member:
        yield member.stdout.readline().strip()


@pytest.fixture
def run_python(tmp_path):
    """Runs a program in an interpreter of its own."""

    def run(program, **environment):
        command = [sys.executable, "-X", "faulthandler", "-c", textwrap.dedent(program)]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=100, cwd=tmp_path, env=os.environ | environment
        )

    return run

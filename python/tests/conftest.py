"""A real embedded driver, Archive and cluster. Every wait has a deadline."""

import itertools
import os
import signal
import subprocess
import sys
import tempfile
import textwrap
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pytest

import aconn

ROOT = Path(__file__).parents[2]
STREAMS = itertools.count(5000)
PATIENT = {"driver_timeout_millis": 60_000}


def pytest_configure():
    """A shell's background jobs begin with SIGINT ignored. Python would leave it so, here and in every child."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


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


@dataclass
class Archive:
    """An Archive with its driver, started by the tool that the wheel carries."""

    directory: Path
    recordings: Path
    group: int

    def keywords(self):
        return {"stream_id": next(STREAMS), "aeron_directory_name": self.directory, **PATIENT}

    def pause(self):
        os.killpg(self.group, signal.SIGSTOP)
        os.waitid(os.P_PID, self.group, os.WSTOPPED | os.WNOWAIT)

    def resume(self):
        os.killpg(self.group, signal.SIGCONT)

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.group, signal.SIGKILL)


@contextmanager
def running_archive(*options):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory, tempfile.TemporaryDirectory() as disk:
        directory = Path(memory, "driver")
        command = [Path(sys.executable).with_name("aconn"), "archive", "--aeron-directory-name", directory]
        with running(*command, "--archive-dir", disk, *options, process_group=0) as process:
            archive = Archive(directory, Path(disk), process.pid)
            try:
                aconn.Sink(**archive.keywords(), record=True, archive={"timeout_millis": 60_000}).close()
                yield archive
            finally:
                archive.kill()


@pytest.fixture(scope="session")
def archive_directory():
    with running_archive() as archive:
        yield archive.directory


@pytest.fixture
def own_archive():
    """One that the test may harm. Its segments are short."""
    with running_archive("-Daeron.archive.segment.file.length=65536") as archive:
        yield archive


@pytest.fixture
def archived(archive_directory):
    return {"stream_id": next(STREAMS), "aeron_directory_name": archive_directory, **PATIENT}


@pytest.fixture
def cluster_endpoints(tmp_path):
    with running(ROOT / "tests/cluster/member.sh", tmp_path, stdout=subprocess.PIPE, text=True) as member:
        yield member.stdout.readline().strip()


@pytest.fixture
def run_python(tmp_path):
    """Runs a program in an interpreter of its own. It is a file, so that its workers can import it."""

    def run(program, **environment):
        (tmp_path / "program.py").write_text(textwrap.dedent(program))
        command = [sys.executable, "-X", "faulthandler", "program.py"]
        return subprocess.run(
            command, capture_output=True, text=True, timeout=100, cwd=tmp_path, env=os.environ | environment
        )

    return run

"""The manual's step-by-step guides work when they are followed as written."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


@contextmanager
def serving(command: str, directory: Path, environment: dict[str, str]) -> Iterator[None]:
    """Runs a guide's server, and waits for the line that its reader is told to wait for."""
    with subprocess.Popen(
        ["timeout", "200", *command.split()],
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as server:
        try:
            assert server.stdout is not None
            assert any("is ready" in line for line in server.stdout), command
            yield
        finally:
            server.send_signal(signal.SIGTERM)
            server.communicate()


@pytest.mark.parametrize("guide", ["recorded-feed.md", "order-path.md"])
def test_a_guide_prints_what_it_says(guide: str, tmp_path: Path) -> None:
    # Below the ports that the kernel hands out, and those of the other tests.
    page = (ROOT / "docs" / guide).read_text().replace("127.0.0.1:9000", f"127.0.0.1:{4300 + os.getpid() % 20 * 5}")
    blocks = BLOCK.findall(page)
    for program in (text for language, text in blocks if language == "python"):
        (tmp_path / program.split()[1]).write_text(program)
    server, commands = (text for language, text in blocks if language == "sh")
    _, expected = blocks[-1]

    with tempfile.TemporaryDirectory(dir="/dev/shm") as memory:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        environment = os.environ | {"PATH": path, "AERON_DIR": f"{memory}/driver"}
        with serving(f"{server} --aeron-directory-name {memory}/driver", tmp_path, environment):
            ended = subprocess.run(
                ["bash", "-euc", commands], capture_output=True, text=True, timeout=100, cwd=tmp_path, env=environment
            )
    assert (ended.returncode, ended.stdout) == (0, expected), ended.stderr

"""The manual's examples run, and print what it says."""

import json
import os
import re
import signal
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
EXAMPLE = re.compile(r"```python\n(.*?)```\n(?:```text\n(.*?)```)?", re.DOTALL)
PAGES = [page for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] if "```python" in page.read_text()]
# Their examples need their files and commands too, so they have tests of their own.
PAGES = [page for page in PAGES if page.name not in {"tables.md", "recorded-feed.md", "order-path.md"}]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_of_a_page_run_in_turn(page, run_python, archive_directory):
    for program, output in EXAMPLE.findall(page.read_text()):
        ended = run_python(program, AERON_DIR=str(archive_directory))
        assert (ended.returncode, ended.stdout) == (0, output), program + ended.stderr


def test_the_page_on_tables_goes_from_pip_install_to_a_plot(tmp_path: Path) -> None:
    """In a new environment with no Java on its path. It is lent the other packages, so that nothing is downloaded."""
    venv.create(tmp_path / "venv", symlinks=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if not package.name.startswith("aconn"):
            (packages / package.name).symlink_to(package)
    (tmp_path / "target").mkdir()
    (tmp_path / "target/wheels").symlink_to(ROOT / "target/wheels")
    environment = {"PATH": str(tmp_path / "venv/bin"), "HOME": str(tmp_path), "PIP_NO_INDEX": "1"}

    printed = ""
    for language, text in re.findall(r"^```(\w+)\n(.*?)^```$", (ROOT / "docs/tables.md").read_text(), re.S | re.M):
        if language == "xml":
            (tmp_path / text.split()[1]).write_text(text)
        elif language == "text":
            assert re.fullmatch(re.escape(text).replace(re.escape("..."), ".*"), printed), printed
        else:
            shell = ["/bin/bash", "-euc", 'pip() { python -m pip --quiet "$@"; }\n' + text]
            command = {"sh": shell, "python": ["python", "-c", text]}[language]
            ended = subprocess.run(command, capture_output=True, text=True, timeout=100, cwd=tmp_path, env=environment)
            assert ended.returncode == 0 and "UTF-8" not in ended.stderr, text + ended.stderr
            printed = ended.stdout
    assert (tmp_path / "day.png").read_bytes().startswith(b"\x89PNG")


def test_bench_starts_its_processes_through_python(tmp_path: Path) -> None:
    command = [sys.executable, "-m", "aconn", "bench", "--row-millis", "10", "--json", "--dir", str(tmp_path)]
    # With no jar it leaves out the rows of recording, which are slow.
    ended = subprocess.run(command, env={**os.environ, "AERON_JAR": "missing.jar"}, capture_output=True, check=True)
    measured = [row["id"] for row in json.loads(ended.stdout)["latency"] if "absent" not in row]
    assert measured[:5] == ["sockets", "ipc", "udp", "udpEmbedded", "fdatasync"]
    assert not list(tmp_path.iterdir())


def test_the_tool_has_its_exit_codes_and_answers_ctrl_c(archive_directory):
    tool = [Path(sys.executable).with_name("aconn")]
    assert subprocess.run([*tool, "sub", "--stream-id", "0"], capture_output=True).returncode == 2
    stream = ["--stream-id", "4999", "--aeron-directory-name", archive_directory]
    with subprocess.Popen([*tool, "sub", *stream], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as reader:
        subprocess.run([*tool, "pub", "--offer-timeout-nanos", "60e9", *stream], input=b"hello\n", check=True)
        assert reader.stdout.readline() == b"hello\n"
        reader.send_signal(signal.SIGINT)
        assert (reader.wait(60), reader.stderr.read()) == (0, b"")

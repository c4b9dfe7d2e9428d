"""The conformance suite's runner for the `aconn` tool. Each handle is a process. ../../README.md has the protocol."""

import base64
import fcntl
import json
import os
import queue
import re
import signal
import subprocess
import sys
import tempfile
import termios
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

ACONN = f"{os.environ['NATIVE']}/aconn"
# What each exit code can stand for.
STATUSES = {
    2: "INVALID_CONFIG",
    3: "DATA_LOST|TOO_LARGE|FENCED|SEQUENCE_LOST|NOT_CONNECTED|MAX_POSITION|INVALID_ARGUMENT|DRIVER_LOST",
    4: "DRIVER_LOST|DRIVER_REFUSED|ARCHIVE_FAILED|CLUSTER_FAILED",
    5: "NO_RECORDING|AMBIGUOUS_RECORDING|BAD_CHECKPOINT",
}
UNCLEAN = 4
PAUSE = 0.005

Note = Callable[[str], None]


class CommandError(Exception):
    """Its text is what follows `error` in the answer."""


def flags_of(config: dict[str, Any], prefix: str = "") -> list[str]:
    flags = []
    for key, value in config.items():
        name = prefix + ("checkpoint-token" if key == "checkpoint" else re.sub("([A-Z])", r"-\1", key).lower())
        if isinstance(value, dict):
            flags += flags_of(value, f"{name}-")
        else:
            for item in value if isinstance(value, list) else [value]:
                flags.append(f"--{name}={item if isinstance(item, str) else json.dumps(item)}")
    return flags


class Process:
    """One run of the tool, which writes JSON Lines."""

    def __init__(self, command: str, config: dict[str, Any], *more: str) -> None:
        self.command, self.config, self.message_count = command, config, 0
        self.errors = tempfile.TemporaryFile()
        arguments = [ACONN, command, "--format=jsonl", *flags_of(config), *more]
        self.child = subprocess.Popen(arguments, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self.errors)
        assert self.child.stdin and self.child.stdout
        self.input, self.output = self.child.stdin, self.child.stdout

    def finish(self) -> None:
        """Waits for its end, and raises if it failed."""
        if code := self.child.wait():
            said = os.pread(self.errors.fileno(), 1 << 16, 0).decode()
            raise CommandError(f"{STATUSES.get(code, 'BUG')} {' '.join(said.split())}")

    def wait_until(self, is_done: Callable[[], bool]) -> None:
        while not is_done() and self.child.poll() is None:
            time.sleep(PAUSE)
        if not is_done():
            self.finish()

    def type_in(self, text: bytes) -> None:
        """Returns once the tool has read it."""
        try:
            self.input.write(text)
            self.input.flush()
        except BrokenPipeError:
            self.finish()
        self.wait_until(lambda: not any(fcntl.ioctl(self.input, termios.FIONREAD, bytes(4))))

    def await_published(self) -> None:
        """`pub` ignores a blank line, and reads only two pieces ahead of the one that it is publishing."""
        for _ in range(3):
            self.type_in(b"\n")


handles: dict[str, Process] = {}
files = tempfile.TemporaryDirectory()


def listed_metrics(process: Process) -> list[dict[str, int]]:
    """Those of each of its handles that `aconn stat` shows."""
    directory = f"--aeron-directory-name={process.config['aeronDirectoryName']}"
    stat = subprocess.run([ACONN, "stat", "--json", "--interval-millis=100", directory], capture_output=True)
    return [row["metrics"] for row in json.loads(stat.stdout or "[]") if row.get("pid") == process.child.pid]


def metrics(words: list[str], _: Note) -> str:
    process = handles[words[0]]
    listed = listed_metrics(process) if process.child.poll() is None else []
    return " ".join(f"{name}={number}" for each in listed for name, number in each.items())


def open_source(words: list[str], _: Note) -> str:
    number, config = words[0], json.loads(words[1])
    if config.get("mode", "LIVE") != "LIVE" or "sequencer" in config:
        # A first run saves its starting point at once, or with a position once it has read from there.
        saved = Path(files.name, number)
        source = Process("sub", config, f"--checkpoint={saved}")
        source.wait_until(saved.exists)
    else:
        # A run that wants no message only opens the source.
        Process("sub", config, "--count=0").finish()
        source = Process("sub", config)
        source.wait_until(lambda: bool(listed_metrics(source)))
    handles[number] = source
    return ""


def open_sink(words: list[str], _: Note) -> str:
    sink = handles[words[0]] = Process("pub", json.loads(words[1]))
    sink.await_published()
    return ""


def open_cluster(words: list[str], _: Note) -> str:
    session = handles[words[0]] = handles[words[1]] = Process("cluster", json.loads(words[2]), "--linger-millis=0")
    # Its first line says that the session is open.
    if not session.output.peek():  # type: ignore[attr-defined]
        session.finish()
    return ""


def close(words: list[str], _: Note) -> str:
    process = handles.pop(words[0])
    if process.command == "sub":
        process.child.send_signal(signal.SIGINT)
    if process not in list(handles.values()):
        process.child.communicate()
        process.finish()
    return ""


def offer(words: list[str], _: Note) -> str:
    sink, lines = handles[words[0]], []
    for word in words[1:]:
        hexadecimal, _colon, value = word.partition(":")
        payload = bytes.fromhex(hexadecimal.strip("-"))
        keys = {"base64": base64.b64encode(payload).decode(), "value": int(value) if value else None}
        lines.append((payload if sink.command == "cluster" else json.dumps(keys).encode()) + b"\n")
    sink.type_in(b"".join(lines))
    if sink.command == "pub":
        sink.await_published()
    return ""


def read(words: list[str], note: Note) -> str:
    source, kind, left = handles[words[0]], words[1], int(words[2])
    while left and (line := source.output.readline()):
        event = json.loads(line)
        payload = event["data"].encode() if "data" in event else base64.b64decode(event.get("base64", ""))
        recording = -1 if event["recordingId"] is None else event["recordingId"]
        flags = "?" if event["kind"] == "MESSAGE" else UNCLEAN * event.get("unclean", False)
        fields = [payload.hex() or "-", event["value"], event["sessionId"], event["position"], recording, "?", flags]
        note(" ".join(map(str, ["event", event["kind"], *fields])))
        source.message_count += event["kind"] == "MESSAGE"
        left -= event["kind"] == kind
        if event["kind"] == "REPLAY_ENDED":
            source.child.wait()
    if left:
        source.finish()
    return ""


def checkpoint(words: list[str], _: Note) -> str:
    """The manual's way to stop after some messages is `--count`, so a second run reads as many as were noted."""
    source, saved = handles[words[0]], Path(files.name, f"{words[0]}-{time.monotonic_ns()}")
    again = Process("sub", source.config, f"--checkpoint={saved}", f"--count={source.message_count}")
    again.child.communicate()
    again.finish()
    return str(json.loads(saved.read_text())["token"])


COMMANDS: dict[str, Callable[[list[str], Note], str]] = {
    "source": open_source,
    "sink": open_sink,
    "cluster": open_cluster,
    "close": close,
    "offer": offer,
    "read": read,
    "checkpoint": checkpoint,
    "metrics": metrics,
}
output_lock = threading.Lock()


def serve(task: str, lines: "queue.SimpleQueue[list[str]]") -> None:
    def say(text: str) -> None:
        with output_lock:
            print(task, text, flush=True)

    while True:
        command, *words = lines.get()
        try:
            say(f"ok {COMMANDS[command](words, say)}")
        except CommandError as error:
            say(f"error {error}")
        except Exception as error:
            say(f"error BUG {error!r}")


def main() -> None:
    tasks: dict[str, queue.SimpleQueue[list[str]]] = {}
    for line in sys.stdin:
        task, *words = line.split()
        if task not in tasks:
            tasks[task] = queue.SimpleQueue()
            threading.Thread(target=serve, args=(task, tasks[task]), daemon=True).start()
        tasks[task].put(words)
    # The tool's processes end as they do in a shell: `pub` at the end of its input, and `sub` at Ctrl-C.
    for process in set(handles.values()):
        process.input.close()
        if process.command == "sub":
            process.child.send_signal(signal.SIGINT)
    codes = [process.child.wait() for process in set(handles.values())]
    sys.exit(max(codes, key=abs, default=0))


main()

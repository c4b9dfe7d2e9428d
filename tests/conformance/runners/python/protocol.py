"""What the runners of Python and asyncio share: the words of the protocol, and the commands that never wait."""

import json
import os
import re
import threading
from typing import Any

import aconn

sources: dict[str, aconn.Source] = {}
sinks: dict[str, aconn.Sink] = {}
_output = threading.Lock()
# For a source whose last loop threw, the token that was taken after the last event that was handled.
_tokens_before_throw: dict[aconn.Source, str | None] = {}


class Failure(Exception):
    """An answer that the binding gives in some other way than by its own exception. Its text is the status."""


def say(task: str, text: str) -> None:
    line = f"{task} {text}".encode().replace(b"\n", b" ") + b"\n"
    with _output:
        while line:
            line = line[os.write(1, line) :]


def status_of(error: BaseException | None) -> str:
    match error:
        case None:
            return "OK"
        case Failure():
            return str(error)
        case aconn.UsageError() if re.search(r"the (sink|source) (is|was) closed", str(error)):
            return "CLOSED"
        case aconn.Error() if isinstance(error, _kind_in_the_manual(error.status)):
            return error.status.name
    return "BUG"


def _kind_in_the_manual(status: aconn.Status) -> type[aconn.Error]:
    if status > -100:
        return aconn.RetryableError
    if status <= -200:
        return aconn.FinalError
    if status.name in ("DATA_LOST", "EXPIRED"):
        return aconn.DataLostError
    return aconn.ConfigError if status.name in ("INVALID_CONFIG", "UNSUPPORTED", "DRIVER_REFUSED") else aconn.UsageError


def answer_to(error: Exception) -> str:
    return f"error {status_of(error)} {type(error).__name__}: {error}"


def keywords(config: str) -> Any:
    def renamed(keys: dict[str, object]) -> dict[str, object]:
        names = (re.sub("(?=[A-Z])", "_", key).lower() for key in keys)
        return {"from_" if name == "from" else name: value for name, value in zip(names, keys.values(), strict=True)}

    return json.loads(config, object_hook=renamed)


def message(word: str) -> tuple[bytes, int | None]:
    payload, _, value = word.partition(":")
    return bytes.fromhex(payload.strip("-")), int(value) if value else None


def seconds(millis: str) -> float:
    return int(millis) / 1000


def note_event(task: str, event: aconn.Event) -> None:
    flags = event.is_replayed + 2 * event.is_invalid_utf8 + 4 * event.is_unclean + 8 * event.is_batch_suspect
    recording = -1 if event.recording_id is None else event.recording_id
    place = f"{event.session_id} {event.position} {recording} {event.stream_id}"
    say(task, f"event {event.kind.name} {event.data.hex() or '-'} {event.value} {place} {flags}")


class LoopBody:
    """The body of the loop of `read` or `throw`."""

    def __init__(self, task: str, source: str, kind: str, count: str, *, throws: bool) -> None:
        self.source = sources[source]
        self._task, self._kind, self._left, self._throws = task, aconn.EventKind[kind], int(count), throws
        _tokens_before_throw.pop(self.source, None)
        self._token = self._take_token()

    def _take_token(self) -> str | None:
        try:
            return self.source.checkpoint() if self._throws else None
        except aconn.UsageError:
            return None

    def is_last(self, event: aconn.Event) -> bool:
        note_event(self._task, event)
        self._left -= event.kind == self._kind
        if self._left == 0 and self._throws:
            _tokens_before_throw[self.source] = self._token
            raise Failure("THROWN")
        self._token = self._take_token()
        return self._left == 0

    def after_end(self) -> None:
        if self.source.closed:
            raise Failure("CLOSED")


def offer_batch(task: str, sink: str, *words: str) -> None:
    payloads, values = zip(*map(message, words), strict=True)
    has_values, accepted = any(value is not None for value in values), 0
    try:
        while accepted < len(words):
            try:
                rest = [value or 0 for value in values[accepted:]] if has_values else None
                sinks[sink].offer_batch(payloads[accepted:], rest)
                accepted = len(words)
            except aconn.Error as error:
                accepted += error.accepted
                if not isinstance(error, aconn.RetryableError):
                    raise
    finally:
        say(task, f"accepted {accepted}")


def run_at_once(command: list[str]) -> str:
    match command:
        case ["metrics", handle]:
            metrics = (sources.get(handle) or sinks[handle]).metrics()
            return " ".join(["ok", *(f"{name}={number}" for name, number in metrics.items())])
        case ["start", source]:
            sources[source].start_complete()
        case ["checkpoint", source]:
            return f"ok {_tokens_before_throw.get(sources[source]) or sources[source].checkpoint()}"
        case ["try", sink, word]:
            if sinks[sink].try_offer(*message(word)) is None:
                raise Failure("RETRY")
        case ["resume", sink]:
            value = sinks[sink].resume_value
            return f"ok {'none' if value is None else value}"
        case _:
            raise ValueError(f"no such command: {command[0]}")
    return "ok"

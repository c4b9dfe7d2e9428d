"""The runner of Python's awaitable calls. Each task is a task of one event loop."""

import asyncio
import sys

import protocol
from protocol import Failure, keywords, message, say, seconds, sinks, sources

import aconn

LONGEST_LINE = 1 << 24


async def send_all(task: str, sink: aconn.Sink, words: list[str]) -> None:
    async def note(index: int, delivery: aconn.Delivery) -> None:
        try:
            await delivery
            say(task, f"outcome {index} OK")
        except aconn.Error as error:
            say(task, f"outcome {index} {protocol.status_of(error)}")

    async with asyncio.TaskGroup() as group:
        for index, word in enumerate(words):
            try:
                group.create_task(note(index, sink.send_async(*message(word))))
            except aconn.Error as error:
                say(task, f"outcome {index} {protocol.status_of(error)}")
        say(task, "started")


async def poll(source: aconn.Source, timeout: float) -> aconn.Event | None:
    try:
        async with asyncio.timeout(timeout):
            return await anext(source)
    except (TimeoutError, StopAsyncIteration):
        # A loop ends quietly at a close, and this raises.
        return source.poll()


async def run(task: str, command: list[str]) -> str:
    match command:
        case ["source", source, config, *_]:
            sources[source] = await aconn.Source.open_async(**keywords(config))
        case ["sink", sink, config, *_]:
            sinks[sink] = await aconn.Sink.open_async(**keywords(config))
        case ["cluster", sink, source, config, *_]:
            cluster = await aconn.Cluster.open_async(**keywords(config))
            sinks[sink], sources[source] = cluster.ingress, cluster.egress
        case ["close", handle]:
            async with sources.get(handle) or sinks[handle]:
                pass
        case ["cancel", other]:
            if other in workers:
                workers[other].cancel_command()
        case ["read" | "throw" as name, source, kind, count]:
            body = protocol.LoopBody(task, source, kind, count, throws=name == "throw")
            async for event in body.source:
                if body.is_last(event):
                    break
            else:
                body.after_end()
        case ["poll", source, millis]:
            if (polled := await poll(sources[source], seconds(millis))) is None:
                raise Failure("TIMED_OUT")
            protocol.note_event(task, polled)
        case ["connected", sink, millis]:
            await sinks[sink].await_connected_async(seconds(millis))
        case ["offer", sink, *words]:
            for word in words:
                await sinks[sink].offer_async(*message(word))
        case ["text", sink, word]:
            await sinks[sink].offer_async(message(word)[0].decode())
        case ["batch", sink, *words]:
            await asyncio.to_thread(protocol.offer_batch, task, sink, *words)
        case ["flush", sink, millis]:
            await sinks[sink].flush_async(seconds(millis))
        case ["receipt", sink, word]:
            return f"ok {await sinks[sink].offer_with_receipt_async(*message(word))}"
        case ["await", sink, receipt, millis]:
            await sinks[sink].await_receipt_async(int(receipt), seconds(millis))
        case ["send", sink, *words]:
            await send_all(task, sinks[sink], words)
        case _:
            return protocol.run_at_once(command)
    return "ok"


class Worker:
    def __init__(self, name: str) -> None:
        self.commands: asyncio.Queue[list[str]] = asyncio.Queue()
        self._name = name
        self._is_in_command = False
        # Any other cancellation is the end of the program.
        self._expects_cancellation = False
        self._task = asyncio.create_task(self._serve())

    def cancel_command(self) -> None:
        if self._is_in_command and not self._expects_cancellation:
            self._expects_cancellation = True
            self._task.cancel()

    async def _serve(self) -> None:
        while True:
            try:
                command = await self.commands.get()
                self._is_in_command = True
                say(self._name, await run(self._name, command))
            except asyncio.CancelledError:
                if not self._expects_cancellation:
                    raise
                self._expects_cancellation = False
                self._task.uncancel()
                # One that comes too late for an offer arrives after the answer.
                if self._is_in_command:
                    say(self._name, "error CANCELLED")
            except Exception as error:
                say(self._name, protocol.answer_to(error))
            self._is_in_command = False


workers: dict[str, Worker] = {}


async def main() -> None:
    lines = asyncio.StreamReader(limit=LONGEST_LINE)
    await asyncio.get_running_loop().connect_read_pipe(lambda: asyncio.StreamReaderProtocol(lines), sys.stdin)
    async for line in lines:
        task, *command = line.decode().rstrip("\n").split(" ")
        if task not in workers:
            workers[task] = Worker(task)
        workers[task].commands.put_nowait(command)


if __name__ == "__main__":
    asyncio.run(main())

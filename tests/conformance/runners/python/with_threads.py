"""The runner of Python's blocking calls. Each task is a thread."""

import functools
import queue
import sys
import threading

import protocol
from protocol import Failure, keywords, message, say, seconds, sinks, sources

import aconn


def send_all(task: str, sink: aconn.Sink, words: list[str]) -> None:
    completed = threading.Semaphore(0)

    def note(index: int, error: Exception | None) -> None:
        say(task, f"outcome {index} {protocol.status_of(error)}")
        completed.release()

    def note_delivery(index: int, delivery: aconn.Delivery) -> None:
        note(index, delivery.exception())

    for index, word in enumerate(words):
        try:
            sink.send_async(*message(word)).add_done_callback(functools.partial(note_delivery, index))
        except aconn.Error as error:
            note(index, error)
    say(task, "started")
    for _ in words:
        completed.acquire()


def run(task: str, command: list[str]) -> str:
    match command:
        case ["source", source, config, *_]:
            sources[source] = aconn.Source(**keywords(config))
        case ["sink", sink, config, *_]:
            sinks[sink] = aconn.Sink(**keywords(config))
        case ["cluster", sink, source, config, *_]:
            cluster = aconn.Cluster(**keywords(config))
            sinks[sink], sources[source] = cluster.ingress, cluster.egress
        case ["close", handle]:
            with sources.get(handle) or sinks[handle]:
                pass
        case ["read" | "throw" as name, source, kind, count]:
            body = protocol.LoopBody(task, source, kind, count, throws=name == "throw")
            for event in body.source:
                if body.is_last(event):
                    break
            else:
                body.after_end()
        case ["poll", source, millis]:
            if (polled := sources[source].poll(seconds(millis))) is None:
                raise Failure("TIMED_OUT")
            protocol.note_event(task, polled)
        case ["connected", sink, millis]:
            sinks[sink].await_connected(seconds(millis))
        case ["offer", sink, *words]:
            for word in words:
                sinks[sink].offer(*message(word))
        case ["text", sink, word]:
            sinks[sink].offer(message(word)[0].decode())
        case ["batch", sink, *words]:
            protocol.offer_batch(task, sink, *words)
        case ["flush", sink, millis]:
            sinks[sink].flush(seconds(millis))
        case ["receipt", sink, word]:
            return f"ok {sinks[sink].offer_with_receipt(*message(word))}"
        case ["await", sink, receipt, millis]:
            sinks[sink].await_receipt(int(receipt), seconds(millis))
        case ["send", sink, *words]:
            send_all(task, sinks[sink], words)
        case _:
            return protocol.run_at_once(command)
    return "ok"


def serve(task: str, commands: queue.SimpleQueue[list[str]]) -> None:
    while True:
        try:
            answer = run(task, commands.get())
        except Exception as error:
            answer = protocol.answer_to(error)
        say(task, answer)


def main() -> None:
    queues: dict[str, queue.SimpleQueue[list[str]]] = {}
    for line in sys.stdin.buffer:
        task, *command = line.decode().rstrip("\n").split(" ")
        if task not in queues:
            queues[task] = queue.SimpleQueue()
            threading.Thread(target=serve, args=(task, queues[task]), daemon=True).start()
        queues[task].put(command)


if __name__ == "__main__":
    main()

"""A worker process that leaves a sink open drains it, though it may end without running `atexit`."""

import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

import aconn

COUNT = 5000
PROGRAM = """
import multiprocessing, os, signal, sys, threading, time
from concurrent.futures import ProcessPoolExecutor

context = multiprocessing.get_context(os.environ["METHOD"])
if "LATE_IMPORT" not in os.environ:
    import aconn

def open_sink():
    global sink
    import aconn
    keywords = {"offer_timeout_nanos": 60 * 10**9, "close_timeout_millis": int(os.environ.get("CLOSE", 60_000))}
    sink = aconn.Sink(channel=os.environ["CHANNEL"], stream_id=1, launch_embedded_driver=True, **keywords)
    sink.await_connected(60)

def offer():
    sink.offer_batch([bytes(100)] * 5000, range(5000))

def send():
    open_sink()
    offer()

def send_from_a_thread_that_outlasts_the_target():
    open_sink()
    threading.Thread(target=lambda: (threading.main_thread().join(), offer())).start()

def send_and_exit():
    send()
    sys.exit(3)

def executor():
    with ProcessPoolExecutor(1, context) as pool:
        pool.submit(send).result()

def open_on_a_thread_and_send():
    opening = threading.Thread(target=open_sink)
    opening.start()
    opening.join()
    offer()

def pool_that_terminates(job=send):
    with context.Pool(1) as pool:
        pool.apply(job)

def process(target, exit_code=0):
    worker = context.Process(target=target)
    worker.start()
    worker.join()
    assert worker.exitcode == exit_code

def send_and_stay(has_sent):
    send()
    has_sent.set()
    for _ in range(10_000):
        time.sleep(0.01)

def send_with_a_handler_of_its_own(has_sent):
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))
    send_and_stay(has_sent)

def open_and_never_return_to_python(has_opened):
    open_sink()
    never_return_to_python(has_opened)

def never_return_to_python(is_ready):
    is_ready.set()
    sum(range(10**12))

def terminated(target):
    is_ready = context.Event()
    worker = context.Process(target=target, args=(is_ready,), daemon=True)
    worker.start()
    assert is_ready.wait(60)
    worker.terminate()
    worker.join(60)
    worker.kill()
    return worker.exitcode

if __name__ == "__main__":
    exec(os.environ["MAIN"])
"""


@pytest.fixture
def channel():
    """With a window so small that most of the messages are unsent when their last offer returns."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return f"aeron:udp?endpoint=127.0.0.1:{probe.getsockname()[1]}|term-length=2m|rcv-wnd=8k"


@pytest.mark.parametrize(
    "method, main, environment",
    [
        ("fork", "executor()", {}),
        ("forkserver", "executor()", {}),
        ("spawn", "executor()", {}),
        ("fork", "executor()", {"LATE_IMPORT": "1"}),
        ("fork", "pool_that_terminates()", {}),
        ("spawn", "pool_that_terminates()", {}),
        ("fork", "pool_that_terminates(open_on_a_thread_and_send)", {}),
        ("forkserver", "pool_that_terminates(open_on_a_thread_and_send)", {}),
        ("spawn", "pool_that_terminates(open_on_a_thread_and_send)", {}),
        ("fork", "pool_that_terminates(open_on_a_thread_and_send)", {"LATE_IMPORT": "1"}),
        ("fork", "process(send_from_a_thread_that_outlasts_the_target)", {}),
        ("forkserver", "process(send_and_exit, 3)", {}),
        ("fork", "assert terminated(send_and_stay) == -15", {}),
        ("fork", "assert terminated(send_with_a_handler_of_its_own) == 7", {}),
    ],
)
def test_all_that_a_worker_offered_arrives(run_python, channel, method, main, environment):
    with aconn.Source(channel=channel, stream_id=1, launch_embedded_driver=True) as source:
        with ThreadPoolExecutor(1) as pool:
            reading = pool.submit(source.read_columns, COUNT, 30)
            ended = run_python(PROGRAM, METHOD=method, MAIN=main, CHANNEL=channel, **environment)
            assert ended.returncode == 0 and "Traceback" not in ended.stderr, ended.stderr
            assert len(reading.result()) == COUNT


def test_a_worker_logs_what_it_could_not_deliver(run_python, channel):
    with aconn.Source(channel=channel, stream_id=1, launch_embedded_driver=True):
        ended = run_python(PROGRAM, METHOD="fork", MAIN="executor()", CHANNEL=channel, CLOSE="0")
    assert ended.returncode == 0 and "a sink was still open at exit" in ended.stderr, ended.stderr


def test_terminate_still_ends_a_worker_that_is_stuck_outside_python(run_python, channel):
    main = "assert terminated(open_and_never_return_to_python) is not None"
    with aconn.Source(channel=channel, stream_id=1, launch_embedded_driver=True):
        ended = run_python(PROGRAM, METHOD="fork", MAIN=main, CHANNEL=channel)
    assert ended.returncode == 0, ended.stderr


def test_terminate_ends_a_worker_with_no_sink_as_it_would_without_the_library(run_python):
    ended = run_python(PROGRAM, METHOD="fork", MAIN="assert terminated(never_return_to_python) == -15")
    assert ended.returncode == 0, ended.stderr

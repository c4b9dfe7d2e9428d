"""Nothing that Python code does crashes or hangs the process."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import aconn

OPEN = """
    import aconn, os, signal, sys, threading
    stream = {"stream_id": 1, "launch_embedded_driver": True, "channel": "aeron:ipc?term-length=64k"}
    source = aconn.Source(**stream)
    sink = aconn.Sink(**stream, offer_timeout_nanos=10**12, close_timeout_millis=100)
    source.poll(60)
    sink.await_connected(60)
"""


def test_an_event_outlasts_its_log_and_its_source(pair):
    sink, source = pair
    sink.offer(b"kept")
    kept = source.poll(60)
    for _ in range(1000):
        sink.offer(bytes(1000))
        source.poll(60)
    sink.close()
    source.close()
    assert kept.data == b"kept" and list(source) == []
    for call in (
        source.poll,
        source.checkpoint,
        source.fileno,
        source.read_columns,
        sink.flush,
        lambda: sink.offer(b""),
    ):
        with pytest.raises(aconn.UsageError, match="is closed"):
            call()


def test_threads_share_handles_and_a_close_ends_their_loops(pair):
    sink, source = pair
    with ThreadPoolExecutor(5) as pool:
        readers = [pool.submit(lambda: [event.value for event in source]) for _ in range(2)]
        writers = [pool.submit(lambda k: [sink.offer(b"x", k + i) for i in range(5000)], 5000 * k) for k in range(3)]
        for writer in writers:
            writer.result(60)
        sink.flush(60)
        source.close()
        assert sorted(readers[0].result(60) + readers[1].result(60)) == list(range(15_000))


def test_a_close_ends_an_offer_that_waits(stream):
    sink = aconn.Sink(**stream, offer_timeout_nanos=10**12)
    threading.Thread(target=sink.close).start()
    with pytest.raises(aconn.UsageError):
        sink.offer(b"unheard")


def test_a_handle_that_was_never_opened_or_is_opened_twice_is_refused(pair, stream):
    with pytest.raises(aconn.UsageError):
        aconn.Source.__new__(aconn.Source).poll()
    with pytest.raises(aconn.UsageError, match="only once"):
        pair[0].__init__(**stream)
    with pytest.raises(ValueError, match="timeout"):
        pair[1].poll(float("nan"))


@pytest.mark.parametrize(
    "call",
    [
        "next(source)",
        "source.read_columns()",
        "sink.offer(b'x'); sink.flush()",
        "sink.offer_batch([bytes(1000)] * 1000)",
        "aconn.Sink(**stream | {'stream_id': 2}, offer_timeout_nanos=10**12).offer(b'x')",
        "slow = aconn.Sink(**stream, close_timeout_millis=10**6); slow.offer(b'x'); slow.close()",
        "aconn.Source(aeron_directory_name='/nowhere', driver_timeout_millis=10**6)",
    ],
)
def test_a_call_that_waits_lets_other_threads_run_and_answers_ctrl_c(run_python, call):
    ended = run_python(f"""{OPEN}
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        {call}
    except KeyboardInterrupt:
        print("interrupted")
    """)
    assert (ended.returncode, ended.stdout) == (0, "interrupted\n"), ended.stderr


def test_iterating_sleeps(run_python):
    """A loop that spins is never switched out of its own accord. On a busy machine, one short poll may only yield."""
    ended = run_python(f"""{OPEN}
    import resource, time
    naps = lambda: resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
    before, deadline = naps(), time.monotonic() + 60
    while naps() == before and time.monotonic() < deadline:
        source.poll(0.01)
    print(naps() > before)
    """)
    assert ended.stdout == "True\n", ended.stderr


def test_a_forked_child_is_refused_the_parents_handles_and_opens_its_own(run_python):
    ended = run_python(f"""{OPEN}
    reader = threading.Thread(target=lambda: print(next(source).data))
    reader.start()
    for _ in range(5):
        if (child := os.fork()) == 0:
            for call in (source.poll, lambda: sink.offer(b"child")):
                try:
                    call()
                    sys.exit(1)
                except aconn.UsageError:
                    pass
            with aconn.Source(**stream) as own_source, aconn.Sink(**stream, offer_timeout_nanos=10**11) as own_sink:
                own_sink.offer(b"own")
                sys.exit(bytes(own_source.read_columns(1, 60).payloads) != b"own")
        assert os.waitpid(child, 0)[1] == 0
    sink.offer(b"parent")
    reader.join()
    """)
    assert (ended.returncode, ended.stdout) == (0, "b'parent'\n"), ended.stderr


def test_exiting_with_handles_in_use_is_clean(run_python):
    program = f"""{OPEN}
    def write():
        try:
            while True:
                sink.offer(b"x")
        except aconn.UsageError:
            pass
    threading.Thread(target=lambda: list(source), daemon=True).start()
    threading.Thread(target=write, daemon=True).start()
    sink.offer(b"x")
    """
    for _ in range(5):
        ended = run_python(program)
        assert (ended.returncode, ended.stderr) == (0, "")


@pytest.mark.parametrize("ending", ["pass", "del sink"])
def test_a_loss_in_a_sink_that_is_never_closed_is_told(run_python, ending):
    ended = run_python(f"""{OPEN}
    sink.offer(b"unread")
    {ending}
    """)
    assert ended.returncode == 0 and "may not have been delivered: the sink closed first" in ended.stderr


def test_a_create_that_cannot_start_its_thread_raises_an_error_of_the_library(run_python):
    program = """
    import aconn
    try:
        aconn.Sink(stream_id=1, launch_embedded_driver=True)
    except aconn.Error as error:
        print(error)
    """
    # No thread can have a stack that is larger than the address space.
    ended = run_python(program, RUST_MIN_STACK=str(2**60))
    assert "cannot start a thread" in ended.stdout, ended.stderr

"""Decoded tables and exported files, as pyarrow, pandas, Polars and DuckDB read them."""

import gc
import os
import pickle
import signal
import struct
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import duckdb
import numpy
import polars
import pyarrow
import pyarrow.parquet
import pytest

import aconn

SCHEMA = Path(__file__).with_name("ticks.xml")
PATIENT_SINK = {"record": True, "offer_timeout_nanos": 60 * 10**9, "close_timeout_millis": 60_000}
TRADE = numpy.dtype([("header", "<4u2"), ("number", "<i8"), ("price", "<i8"), ("symbol", "S7"), ("side", "S1")])

FULL_BOOK = b"".join(
    [
        struct.pack("<4HQB2fib", 22, 2, 1, 1, 2**64 - 2, 0x80, 1.5, 2.5, 125, -3),
        struct.pack("<2H", 9, 2),
        struct.pack("<qc2H2h", 10_050, b"B", 2, 2, 3, -4),
        struct.pack("<qc2H", -(2**63), b"\0", 2, 0),
        struct.pack("<2H", 0, 0),
        b"\x05caf\xc3\xa9\x02\x00\xff",
    ]
)
OLD_EMPTY_BOOK = struct.pack("<4HQB2fib4HB", 22, 2, 1, 0, 2**64 - 1, 1, 0, 0, -(2**31), 0, 9, 0, 0, 0, 0)
BOOKS = [
    {
        "orderId": 2**64 - 2,
        "flags": {"open": False, "halted": True},
        "venue": "XNYS",
        "band": [1.5, 2.5],
        "rate": {"mantissa": 125, "exponent": -3},
        "levels": [
            {"price": Decimal("100.50"), "side": "BUY", "orders": [{"size": 3}, {"size": -4}]},
            {"price": None, "side": None, "orders": []},
        ],
        "marks": [],
        "note": "café",
        "signature": b"\x00\xff",
    },
    {
        "orderId": None,
        "flags": {"open": True, "halted": False},
        "venue": "XNYS",
        "band": [0.0, 0.0],
        "rate": None,
        "levels": [],
        "marks": [],
        "note": "",
        "signature": None,
    },
]


def trade(number):
    return struct.pack("<4Hqq7sc", 24, 1, 1, 1, number, 100 + number, b"ACME", b"S")


def record(stream, messages):
    """Gives the keywords that replay them, and each one's position. Their values count from 0."""
    with aconn.Sink(**stream, **PATIENT_SINK) as sink:
        positions = [sink.offer(message, value) for value, message in enumerate(messages)]
    return stream | {"mode": "ARCHIVE"}, positions


def record_trades(stream, count):
    trades = numpy.zeros(count, dtype=TRADE)
    trades["header"], trades["symbol"], trades["side"] = (24, 1, 1, 1), "ACME", "S"
    trades["number"] = trades["price"] = numpy.arange(count)
    with aconn.Sink(**stream, **PATIENT_SINK, channel="aeron:ipc?term-length=1m") as sink:
        sink.offer_columns(trades.view(numpy.uint8), numpy.arange(count + 1) * TRADE.itemsize)
    return stream | {"mode": "ARCHIVE"}


def numbers(table):
    return pyarrow.table(table)["number"].to_pylist()


def export_command(replay, *arguments):
    stream = ["--stream-id", str(replay["stream_id"]), "--aeron-directory-name", str(replay["aeron_directory_name"])]
    return [sys.executable, "-m", "aconn", "export", *stream, *map(str, arguments)]


def query(text, **tables):
    with duckdb.connect() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        cursor = connection.execute(text)
        return [dict(zip([it[0] for it in cursor.description], row, strict=True)) for row in cursor.fetchall()]


def test_every_kind_of_field_reaches_each_library_and_parquet(archived, tmp_path):
    replay, positions = record(archived, [FULL_BOOK, trade(7), OLD_EMPTY_BOOK])
    with aconn.Source(**replay) as source:
        tables = source.read_table(schema=SCHEMA)
        assert source.metrics()["invalid_utf8_count"] == 0
    session = tables.notices[0][1].session_id
    assert {name: len(table) for name, table in tables.items()} == {"Trade": 1, "Book": 2, "Heartbeat": 0}
    assert (len(tables.undecoded), tables.has_loss) == (0, False)
    assert repr(tables["Heartbeat"]) == "Table(0 rows of position, session, value)"
    with pytest.raises(KeyError, match="Trade, Book, Heartbeat"):
        tables["Quote"]
    subprocess.run(export_command(replay, "--schema", SCHEMA, "--output", tmp_path / "out"), check=True)

    origins = [{"position": position, "session": session, "value": value} for value, position in enumerate(positions)]
    expected = {
        "Book": [origins[0] | BOOKS[0], origins[2] | BOOKS[1]],
        "Trade": [origins[1] | {"number": 7, "price": Decimal("1.07"), "symbol": "ACME", "side": "SELL"}],
        "Heartbeat": [],
    }
    for name, rows in expected.items():
        table, file = tables[name], tmp_path / f"out/{name}.parquet"
        pyarrow.table(table).validate(full=True)
        assert pyarrow.table(table).to_pylist() == pyarrow.parquet.read_table(file).to_pylist() == rows
        assert polars.DataFrame(table).to_dicts() == polars.read_parquet(file).to_dicts() == rows
        assert query("from decoded", decoded=table) == query(f"from '{file}'") == rows
        assert table.to_pandas().to_dict("records") == rows


def test_libraries_share_a_tables_memory_which_outlives_it(archived):
    with aconn.Source(**record(archived, map(trade, range(100)))[0]) as source:
        table = source.read_table(aconn.Schema(SCHEMA), template="Trade")["Trade"]
    views = [
        pyarrow.table(table)["number"].chunk(0).to_numpy(),
        polars.DataFrame(table)["number"].to_numpy(),
        pyarrow.array(table.to_pandas()["number"]).to_numpy(),
    ]
    del table
    gc.collect()
    assert len({view.ctypes.data for view in views}) == 1 and list(views[0]) == list(range(100))


def test_a_table_needs_no_other_package(archived, run_python):
    replay, _ = record(archived, [trade(1)])
    ended = run_python(
        f"""
        import sys
        sys.modules.update(dict.fromkeys(["pyarrow", "numpy", "pandas", "polars"]))
        import aconn
        with aconn.Source(stream_id={replay["stream_id"]}, mode="ARCHIVE") as source:
            table = source.read_table({str(SCHEMA)!r})["Trade"]
        print(len(table), *table.column_names, "arrow_array_stream" in repr(table.__arrow_c_stream__()))
        """,
        AERON_DIR=str(replay["aeron_directory_name"]),
    )
    assert (ended.stdout, ended.stderr) == ("1 position session value number price symbol side True\n", "")


def test_a_message_that_does_not_decode_is_raised_or_kept(archived, tmp_path):
    replay, positions = record(archived, [trade(0), trade(1)[:-1], trade(2), b"junk"])
    cause = f"2 messages do not decode. The first is at position {positions[1]} "
    with aconn.Source(**replay) as source:
        with pytest.raises(aconn.DecodeError, match=cause) as raised:
            source.read_table(SCHEMA)
        before, tables, after = source.checkpoint(), raised.value.tables, source.checkpoint()
    assert pickle.loads(pickle.dumps(raised.value)).position == positions[1]
    assert numbers(tables["Trade"]) == [0, 2]
    undecoded = pyarrow.table(tables.undecoded)
    assert undecoded["position"].to_pylist() == positions[1::2]
    assert undecoded["payload"].to_pylist() == [trade(1)[:-1], b"junk"]
    assert undecoded["error"][0].as_py() == "Trade: its block needs 24 bytes, and 23 are left"
    for token, count in ((before, 2), (after, 0)):
        with aconn.Source(**replay, checkpoint=token) as source:
            assert len(source.read_table(SCHEMA, errors="keep").undecoded) == count

    with aconn.Source(**replay) as source, pytest.raises(duckdb.Error, match=cause):
        query("from trades", trades=source.stream_table(SCHEMA, "Trade"))
    with aconn.Source(**replay) as source:
        stream = source.stream_table(SCHEMA, "Trade", errors="keep")
        assert numbers(stream) == [0, 2] and pyarrow.table(stream.undecoded) == undecoded

    arguments = ["--schema", SCHEMA, "--template", "Trade", "--output", tmp_path / "t.parquet"]
    assert subprocess.run(export_command(replay, *arguments), capture_output=True).returncode == 3
    assert pyarrow.parquet.read_table(tmp_path / "t.undecoded-messages.parquet") == undecoded


def test_tables_columns_and_events_take_turns_and_tokens_follow_all(archived):
    replay, _ = record(archived, [trade(0), trade(1), FULL_BOOK, trade(3), trade(4), trade(5), trade(6)])
    with aconn.Source(**replay) as source:
        assert len(source.read_columns(1)) == 1
        tables = source.read_table(SCHEMA, 2, template="Trade")
        token = source.checkpoint()
        assert (list(tables), numbers(tables["Trade"]), source.poll(60).data) == (["Trade"], [1, 3], trade(4))
    with aconn.Source(**replay, checkpoint=token) as source:
        assert numbers(source.read_table(SCHEMA)["Trade"]) == [4, 5, 6] and source.has_ended


def test_wrong_arguments_are_refused_before_anything_is_read(pair, tmp_path):
    sink, source = pair
    sink.offer(trade(1))
    for call, cause in [
        (lambda: source.read_table(tmp_path / "absent.xml"), "absent.xml: No such file"),
        (lambda: source.read_table(SCHEMA, template="trade"), "it has Trade, Book, Heartbeat"),
        (lambda: source.read_table(SCHEMA, errors="ignore"), '"raise" or "keep"'),
        (lambda: source.stream_table(SCHEMA), "name one of Trade, Book, Heartbeat"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call()
    assert numbers(next(source.stream_table(SCHEMA, "Trade"))) == [1]


def test_an_interrupted_read_keeps_what_it_had_and_a_closed_one_raises_with_it(pair):
    sink, source = pair
    sink.offer(trade(1))

    def interrupt():
        sink.flush(60)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        threading.Thread(target=interrupt).start()
        source.read_table(SCHEMA, 2, 60)
    for other_read in (source.poll, source.read_columns, lambda: source.read_table(SCHEMA, template="Book")):
        with pytest.raises(aconn.UsageError, match="call it again"):
            other_read()
    sink.offer(trade(2))
    assert numbers(source.read_table(SCHEMA, 2, 60)["Trade"]) == [1, 2]

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(source.read_table, SCHEMA)
        sink.offer(trade(3))
        sink.flush(60)
        source.close()
        with pytest.raises(aconn.UsageError, match="is closed") as raised:
            reading.result(60)
    assert numbers(raised.value.tables["Trade"]) == [3] and raised.value.tables.has_loss


def test_a_stream_is_read_once_in_batches_and_never_ends_early_in_silence(archived):
    count = 200_000
    replay = record_trades(archived, count)
    with aconn.Source(**replay) as source:
        trades = source.stream_table(SCHEMA, "Trade")
        assert duckdb.sql("select count(*), sum(number) from trades").fetchall() == [(count, sum(range(count)))]
        with pytest.raises(duckdb.Error, match="only once"):
            duckdb.sql("select count(*) from trades").fetchall()
        assert (trades.notices[-1][0], trades.has_loss) == (count, False)
    with aconn.Source(**replay) as source:
        assert polars.DataFrame(source.stream_table(SCHEMA, "Trade"))["number"].to_list() == list(range(count))

    with aconn.Source(**replay) as source:
        reader = pyarrow.RecordBatchReader.from_stream(source.stream_table(SCHEMA, "Trade"))
        first, token = reader.read_next_batch(), source.checkpoint()
    with pytest.raises(pyarrow.ArrowException, match="is closed"):
        reader.read_all()
    with aconn.Source(**replay, checkpoint=token) as source:
        rest = list(source.stream_table(SCHEMA, "Trade"))
    assert len(rest) > 2 and sum(map(numbers, rest), numbers(first)) == list(range(count))


def test_memory_stays_flat_over_ten_times_the_messages(archived, run_python, tmp_path):
    def peaks_kib(count, stream_id):
        replay = record_trades(archived | {"stream_id": stream_id}, count)
        file = tmp_path / f"{count}.parquet"
        export = export_command(replay, "--schema", SCHEMA, "--template", "Trade", "--output", file)
        ended = run_python(
            f"""
            import aconn
            def print_peak():
                print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
            with aconn.Source(stream_id={stream_id}, mode="ARCHIVE") as source:
                assert sum(map(len, source.stream_table({str(SCHEMA)!r}, "Trade"))) == {count}
            print_peak()
            assert aconn._native.run_tool({export[2:]!r}) == 0
            print_peak()
            """,
            AERON_DIR=str(replay["aeron_directory_name"]),
        )
        assert ended.returncode == 0, ended.stderr
        assert query(f"select sum(number) as sum from '{file}'") == [{"sum": count * (count - 1) // 2}]
        return numpy.array(ended.stdout.split(), dtype=int)

    # Held whole, the longer table would take 200 MiB.
    short, long = peaks_kib(300_000, archived["stream_id"]), peaks_kib(3_000_000, archived["stream_id"] + 100_000)
    assert (long - short < 16 * 1024).all(), (short, long)


def test_an_export_that_is_stopped_leaves_no_parquet(own_archive, tmp_path):
    replay = record_trades(own_archive.keywords(), 1)
    output = tmp_path / "out"
    output.mkdir()
    patience = ["--archive-timeout-millis", 60_000, "--driver-timeout-millis", 60_000]
    own_archive.pause()
    for ending in (signal.SIGINT, signal.SIGKILL):
        command = export_command(replay, *patience, "--output", output / "t.parquet")
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as export:
            deadline = time.monotonic() + 60
            while not os.listdir(output) and time.monotonic() < deadline:
                time.sleep(0.01)
            export.send_signal(ending)
            own_archive.resume()
            assert export.wait(60) == (1 if ending == signal.SIGINT else -ending)
        assert not list(output.rglob("*.parquet")) and len(os.listdir(output)) == (ending == signal.SIGKILL)
        own_archive.pause()

"""The file: whose it is, its format, and what happens when it cannot be used."""

import contextlib
import os
import sqlite3
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest
from prometheus_client import CollectorRegistry
from pydantic import ValidationError

from guardian.history.metrics import HistoryCollector
from guardian.history.settings import HistorySettings
from guardian.history.storage import RETRY_INTERVAL
from guardian.watch.readings import Report, Verdict
from guardian.watch.sample import Sample
from tests.history.running import START, group


def execute(path, script):
    with contextlib.closing(sqlite3.connect(path)) as db:
        db.executescript(script)


def metric(run, name):
    registry = CollectorRegistry()
    registry.register(HistoryCollector(run.history))
    return registry.get_sample_value(f"guardian_history_{name}")


def overwrite(path, at, data):
    with path.open("r+b") as file:
        file.seek(at)
        file.write(data)


FAULTS = {
    "not an SQLite database": lambda path: path.write_text("kafka: {}\n"),
    "it is damaged": lambda path: overwrite(path, 5 * 4096, b"\xff" * 8192),
    "malformed": lambda path: os.truncate(path, 10_000),
    "format 2 and this release reads format 1": lambda path: execute(path, "PRAGMA user_version = 2"),
    "another program's": lambda path: execute(path, "PRAGMA application_id = 0"),
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_file_that_cannot_be_used_is_named_and_left_alone_until_it_is_moved(start, path, caplog, cause):
    with start() as run:
        run.sample(group(lag=1))
    FAULTS[cause](path)
    before = path.read_bytes()
    with start(now=run.now) as run:
        for _ in range(3):
            run.sample(group(lag=2, verdict=Verdict.STALLED), after=RETRY_INTERVAL)
        problem = run.get("events")["problem"]
        assert (str(path) in problem, cause in problem, metric(run, "ok")) == (True, True, 0)
        assert caplog.text.count(problem) == 1
        assert (run.lags(), run.events("to", kind="verdict")) == ([2], [("stalled",)])
        moved = path.rename(path.with_name("moved.db"))
        run.sample(group(lag=3), after=RETRY_INTERVAL)
        assert (run.history.problem, metric(run, "ok"), run.lags()) == (None, 1, [2, 3])
    assert moved.read_bytes() == before
    assert start(now=run.now).lags() == [3]


def test_a_file_that_is_overwritten_while_in_use_is_left_alone(start, path):
    with start() as run:
        run.sample(group(lag=1))
        with run.history._flushing:
            path.write_text("something else")
        run.sample(group(lag=2))
        assert ("damaged" in run.history.problem, run.lags()) == (True, [2])
    assert path.read_text() == "something else"


def test_a_file_that_is_deleted_while_in_use_starts_again(start, path):
    with start() as run:
        run.sample(group(lag=1))
        with run.history._flushing:
            path.unlink()
        run.sample(group(lag=2))
    assert start(now=run.now).lags() == [2]


def test_a_path_that_cannot_be_written_is_named(start, tmp_path):
    (tmp_path / "file").touch()
    for path, cause in (tmp_path, "not a regular file"), (tmp_path / "file/a/h.db", "Not a directory"):
        run = start(path=path)
        run.sample(group(lag=1))
        assert (cause in run.get("history")["problem"], run.lags()) == (True, [1])


def test_a_full_file_is_still_read_and_is_written_again_once_there_is_room(start):
    run = start()
    run.sample(group(lag=1))
    with run.history._flushing:
        (db := run.history._storage._file._writer).execute("PRAGMA max_page_count = 1")
    many = [group(f"g{n}") for n in range(500)]
    run.sample(group(lag=2), *many)
    assert ("disk is full" in run.history.problem, run.lags()) == (True, [1, 2])
    with run.history._flushing:
        db.execute("PRAGMA max_page_count = 1000000")
    run.sample(group(lag=3), *many, after=RETRY_INTERVAL)
    assert (run.history.problem, run.lags(), run.lags("g499")) == (None, [1, 2, 3], [0])


def test_a_disk_too_full_to_open_the_file_is_named_as_full(start, monkeypatch):
    error = sqlite3.OperationalError("disk I/O error")  # As on a full tmpfs, which a test cannot mount.
    error.sqlite_errorcode = sqlite3.SQLITE_IOERR_SHMSIZE
    monkeypatch.setattr("guardian.history.file.open_file", Mock(side_effect=error))
    assert start().history.problem.endswith("cannot be written: the disk is full")


def test_a_disk_that_hangs_delays_no_sample_and_no_reader(start, monkeypatch):
    run, hanging, released = start(), threading.Event(), threading.Event()
    run.sample(group(lag=1))
    monkeypatch.setattr(run.history._storage._file, "write", lambda *_: (hanging.set(), released.wait(120)))
    assert hanging.wait(60)
    for second in range(100):
        run.recorder.add(Report(run.now + second, [group()]), Sample(0, 0))
    assert (metric(run, "dropped_total"), "too slow" in run.history.problem, run.lags()) == (40, True, [1])
    released.set()


def test_two_watchers_with_default_settings_each_keep_their_own_file(start):
    with start(path=None) as first, start(path=None, port=9400) as second:
        first.sample(group(lag=1))
        second.sample(group(lag=2))
        path = Path(first.get("history")["path"])
        assert path == Path(os.environ["XDG_STATE_HOME"], "guardian/guardian-kafka-9092.db")
        assert path.stat().st_mode & 0o077 == 0
        intruder = start(path=path)
        assert ("another watcher is using it" in intruder.history.problem, intruder.lags()) == (True, [])
    second, first = (start(path=None, port=port, now=START + 9) for port in (9400, 9308))
    assert (first.lags(), second.lags()) == ([1], [2])


def test_another_cluster_in_the_same_file_has_another_history(start):
    now = START
    for lag, address, kafka_id, expected in (
        (1, "a:1", "x", [1]),
        (2, "b:1", "x", [2]),  # Images often give every cluster the same id.
        (3, "a:1", "y", [3]),
        (4, "c:1, A:1", "x", [1, 4]),
    ):
        with start(now=now, address=address, kafka_id=kafka_id) as run:
            run.sample(group(lag=lag))
            assert run.lags() == expected
        now = run.now
    run = start(now=now, address="a:1", kafka_id="z")
    assert run.lags() == [1, 4]  # Kafka has not answered yet.
    run.sample(group(lag=5))
    run.kafka_id = "y"
    run.sample(group(lag=6))
    assert run.lags() == [3, 6]


def test_named_clusters_are_kept_apart(start):
    run = start(clusters=["eu", "us"])
    run.sample(group(lag=1, verdict=Verdict.STALLED))
    assert (run.lags(cluster="eu"), run.lags(cluster="us")) == ([], [1])
    assert (run.events("cluster", kind="verdict"), run.events("kind", cluster="eu")) == ([("us",)], [])
    answers = [run.http.get(f"/api/v1/history/trends{query}") for query in ("", "?cluster=asia")]
    assert [(each.status_code, each.json()["clusters"]) for each in answers] == [
        (400, ["eu", "us"]),
        (404, ["eu", "us"]),
    ]


def test_turned_off_it_writes_no_file(start):
    run = start(path=None, enabled=False)
    run.sample(group(lag=1))
    assert (run.lags(), run.get("history")["path"]) == ([1], None)
    assert not Path(os.environ["XDG_STATE_HOME"]).exists()


def test_a_file_of_format_1_opens(start, path):
    execute(path, Path(__file__).with_name("format-1.sql").read_text())
    run = start(now=START + 100)
    run.sample(group(lag=7))
    chart = run.get("history/group", group="g", since=START + 2, until=START + 2)
    assert [chart[name] for name in ("lag", "age", "drain_rate", "verdict")] == [
        [1200],
        [1.5],
        [40],
        ["stalled"],
    ]
    partitions = run.get("history/partitions", group="g", since=START + 2, until=START + 2)["partitions"]
    assert [row["lag"] for row in partitions] == [[0], [1174], [None]]
    assert run.get("history/throttle", points=2)["topics"]["t"]["budget"][-1] == 300
    run.sample(group(lag=7), after=120)
    assert run.events("from", "to", kind="verdict") == [(None, "stalled"), ("stalled", "healthy")]
    assert run.lags() == [1200, 7]


def test_settings_take_short_forms_and_refuse_what_is_meaningless():
    read = HistorySettings.model_validate
    assert [read(value).enabled for value in (False, "off", True, {"keep": None})] == [
        False,
        False,
        True,
        True,
    ]
    assert read("~/h.db").path == Path.home() / "h.db"
    assert [read({"max_size": size}).max_size for size in ("1.5 GB", "64Mi", 10**7)] == [15e8, 2**26, 1e7]
    bad = {"keep": [7, "1y", True], "max_size": [500, "big", "-1GB"], "path": ["", 5, "/data/"]}
    for value in "7d", [], *({key: each} for key in bad for each in bad[key]):
        with pytest.raises(ValidationError):
            read(value)


def test_a_file_that_takes_the_place_of_the_one_in_use_gets_none_of_its_log(start, path):
    backup, moved = path.with_name("backup.db"), path.with_name("moved.db")
    with start(path=backup) as run:
        run.sample(group("restored", lag=1))
    with start(now=run.now) as run:
        run.sample(group(lag=2))
        with run.history._flushing:
            path.rename(moved)
            backup.rename(path)
        run.sample(group("restored", lag=3))
        assert (run.history.problem, run.lags("restored"), run.lags()) == (None, [1, 3], [])
    assert start(now=run.now, path=moved).lags() == [2]


def test_a_reader_that_never_finishes_does_not_let_the_log_outgrow_max_size(start, path):
    run = start(max_size="10MB")
    rewinds = {str(n) * 30_000: 1 for n in range(10)}
    with contextlib.closing(sqlite3.connect(path)) as other:
        other.executescript("BEGIN; SELECT * FROM events")
        for _ in range(50):
            if not run.history.problem:
                run.sample(*map(group, rewinds), rewinds=rewinds, after=0.1)
        assert run.get("history")["bytes"] < 11e6
        assert "another program keeps a transaction open" in run.history.problem
    run.sample(group(lag=1), after=RETRY_INTERVAL)
    assert (run.history.problem, run.get("history")["bytes"] < 10e6) == (None, True)

"""What the charts show, as samples are thinned."""

import random
from itertools import groupby

import pytest

from guardian.history import thinning
from guardian.watch.readings import Report, TopicReading, Verdict
from tests.history.running import START, group


def test_a_group_reads_back_as_it_was_sampled_and_unknown_stays_null(start):
    run = start()
    run.sample(group(lag=2**62, age=1.5, max_age=30, produce_rate=0.25, drain_rate=0))
    run.sample(group(lag=None, verdict=Verdict.UNKNOWN), after=1)
    assert run.get("history/group", group="g", since=START + 1) == {
        "start": START + 1,
        "step": 1,
        "count": 3,
        "group": "g",
        "lag": [None, 2**62, None],
        "age": [None, 1.5, None],
        "max_age": [None, 30, None],
        "produce_rate": [None, 0.25, None],
        "drain_rate": [None, 0, None],
        "verdict": [None, "healthy", "unknown"],
        "problem": None,
    }
    assert run.lags("never seen") == []


def test_every_range_keeps_a_peak_of_one_sample_even_when_only_hours_are_left(start, monkeypatch):
    monkeypatch.setattr(thinning, "MAX_FRAMES", 16)
    run = start()
    for lag in [5] * 20 + [9000] + [5] * 20:
        run.sample(group(lag=lag, verdict=Verdict.STALLED if lag > 5 else Verdict.HEALTHY, lags=[1, lag]))
    for after in [2] * 3 + [20] * 3 + [60] * 3 + [600] * 20:
        run.sample(group(lag=5, lags=[1, 5]), after=after)
        for points in 3, 300:
            chart = run.get("history/group", group="g", since=START, points=points)
            assert (max(filter(None, chart["lag"])), "stalled" in chart["verdict"]) == (9000, True)
            assert len(chart["lag"]) == chart["count"] <= points
    first, second = run.get("history/partitions", group="g", since=START)["partitions"]
    assert set(first["lag"]) - {None} == {1}
    assert max(filter(None, second["lag"])) == pytest.approx(9000, rel=0.05)
    assert run.lags(since=START + 3700) == [5]


@pytest.mark.parametrize("interval", [0.5, 7, 45])
def test_an_outage_and_a_restart_are_gaps_but_a_long_interval_is_not(start, interval):
    def samples(run, lag, first):
        for after in first, *[interval] * 6:
            run.sample(group(lag=lag), after=after)

    with start() as run:
        samples(run, 1, 0)
        run.recorder.interrupt("down")
        samples(run, 2, 30)
    run = start(now=run.now)
    samples(run, 3, 30)
    samples(run, 4, 3000)  # The machine slept.
    for since in START, START - 16_000:
        lags = run.get("history/group", group="g", since=since, points=2000)["lag"]
        assert [lag for lag, _ in groupby([None, *lags])] == [None, 1, None, 2, None, 3, None, 4]


def test_the_heat_map_follows_new_partitions_and_topics_to_within_five_percent(start):
    run = start()
    lags = [*range(11), *(round(1.37**power) for power in range(8, 80))]
    run.sample(group(lags=[7, None]))
    grown = group(lags=lags)
    grown.topics.insert(0, TopicReading("a", grown.topics[0].partitions[3:4]))
    run.sample(grown, after=1)
    other, *rows = run.get("history/partitions", group="g", since=START + 2)["partitions"]
    assert other == {"topic": "a", "partition": 3, "lag": [None, 3]}
    assert [row["lag"][0] for row in rows[:3]] == [7, None, None]
    assert [row["lag"][1] for row in rows] == pytest.approx(lags, rel=0.06)


def test_trends_and_the_throttle_take_names_and_patterns(start):
    run = start()
    names = ["a-1", "a-2", "b[", "'; DROP TABLE frames --", "nul\0€"]
    for budget, demand in (None, 400), (300, 900), (500, 600):
        rates = {"budget": budget, "demand": demand, "admitted": 1, "uncontrolled": 0}
        run.throttle = [{"topic": "t", "budgets": [], **rates}]
        run.sample(*(group(name, demand) for name in names))
    assert list(run.get("history/trends")["groups"]) == sorted(names)
    assert list(run.get("history/trends", group=["a-*", "b["])["groups"]) == names[:3]
    assert run.lags(names[-1]) == [400, 900, 600]
    (topic,) = run.get("history/throttle", topic="t*", points=2)["topics"].values()
    assert (topic["budget"][-1], topic["demand"][-1]) == (300, 900)


def test_a_report_gets_its_last_hour_also_after_a_restart(start):
    with start() as run:
        for minute in range(90):
            run.sample(group(lag=minute), after=60)
    report = Report(run.now + 5, [group(lag=100), group("new", lag=1)])
    start(now=report.time).recorder.fill(report, 20)
    old, new = (each.history for each in report.groups)
    assert 15 <= len(old) <= 20
    assert old[0].time == pytest.approx(report.time - 3600, abs=240)
    assert [point.lag for point in old] == sorted({point.lag for point in old})
    assert [(point.time, point.lag) for point in (old[-1], *new)] == [(report.time, 100), (report.time, 1)]


def test_the_file_stays_within_its_size_and_loses_detail_before_time(start, path):
    chance = random.Random(1)
    groups = [group(f"g{n}", chance.randrange(10**9), lags=[n] * 600) for n in range(40)]
    with start() as run:
        for _ in range(95):
            run.sample(*groups, after=600)
    assert path.stat().st_size > 10e6
    with start(now=run.now, max_size="10MB") as run:
        run.sample(*groups, after=600)
    run = start(now=run.now, max_size="10MB")
    for after in [2, 60] * 5:
        run.sample(*groups, after=after)
        assert run.get("history")["bytes"] <= 10e6
    assert run.lags("g7", until=START + 3600) == [groups[7].lag]


def test_what_is_older_than_keep_goes_with_its_names(start):
    run = start(keep="1h")
    run.sample(group("old", 1, Verdict.STALLED))
    for _ in range(25):
        run.sample(group(lag=2), after=600)
    assert (run.lags("old"), run.lags(), run.events("group")) == ([], [2], [])
    names = run.recorder._storage.read(
        run.recorder.identity, lambda db, _: {*db.execute("SELECT name FROM series")}
    )
    assert names == [{("g",)}]


def test_a_clock_that_is_set_back_loses_nothing(start):
    run = start(now=START + 7200)
    run.sample(group(lag=1))
    for after in -7000, 600, 600:
        run.sample(group(lag=2), after=after)
    assert run.lags(until=START + 8000, points=10) == [2, 1]


@pytest.mark.parametrize("jump", [3e8, -3e8])
def test_a_clock_that_is_years_wrong_for_some_minutes_deletes_nothing(start, jump):
    run = start()
    for after in 2, jump, 60, 60, 60:
        run.sample(group("gone", 1, Verdict.STALLED), after=after)
    for after in -jump, *[60] * 12:
        run.sample(group(lag=2), after=after)
    assert list(run.get("history/trends")["groups"]) == ["g", "gone"]
    assert run.events("to", kind="verdict") == [("stalled",), (None,)]


def test_a_bad_request_names_its_fault(start):
    http = start().http
    for query, words in {
        "history/group": "name one group",
        "history/group?group=g&points=1": "points must be a number from 2 to 2000",
        "history/trends?since=yesterday": "since: 'yesterday' is not a time",
        "history/trends?since=2027-01-01T08:00": "is not a time",
        "history/trends?until=1800000000000": "is not a time",
        "history/throttle?since=1h&until=2h": "since must be before until",
        "events?kind=verdicts": "unknown kind 'verdicts'; use verdict,",
        "events?limit=²": "limit must be",
        "events?gruop=x": "unknown parameter gruop",
        "events?" + "group=x&" * 101: "at most 100 parameters",
    }.items():
        response = http.get(f"/api/v1/{query}")
        assert (response.status_code, words in response.json()["error"]) == (400, True), query
    for since in "0", "9999d", "2027-01-15T09:00:00+01:00", "2027-01-15t07:00z", "now", str(START + 99):
        assert http.get(f"/api/v1/history/group?group=g&since={since}").json()["count"] <= 300

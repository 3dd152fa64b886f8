"""When a notice is due, and what it says. Time is simulated."""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guardian.notify import conditions
from guardian.notify.incidents import BURST, Change, Incidents
from guardian.notify.wording import compose
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import Problem

STEP = 5


class Run:
    def __init__(self):
        self.incidents, self.now, self.silenced, self.notices = Incidents(120), 10_000, set(), []

    def hold(self, seconds, errors=(), **verdicts):
        """Returns the titles of the notices in that time."""
        before = len(self.notices)
        groups = [GroupReading(name, Verdict(verdict), "Why.", lag=9) for name, verdict in verdicts.items()]
        for _ in range(seconds // STEP):
            self.now += STEP
            self.incidents.observe(*conditions.of_report(Report(0, groups, errors), []), self.now, STEP)
            self.incidents.expire(self.now)
            if changes := self.incidents.due(self.silenced.__contains__, self.now):
                self.notices.append(compose(changes, "http://watcher", None))
        return [notice.title for notice in self.notices[before:]]


@pytest.fixture
def run():
    return Run()


def test_one_notice_when_trouble_has_lasted_and_one_when_it_has_ended(run):
    assert run.hold(120, a="falling_behind", b="healthy") == []
    assert run.hold(5, a="falling_behind") == ["a is falling behind"]
    for verdict in "stalled", "unknown", "no_members", "rewound", "catching_up":
        assert run.hold(1000, a=verdict) == []
    assert run.hold(115, a="healthy") == []
    assert run.hold(9000, a="healthy") == ["a has recovered"]
    start, end = run.notices
    assert start.body == "Why.\nhttp://watcher/?group=a"
    assert end.body == "Why.\nThe trouble lasted 52m.\nhttp://watcher/?group=a&from=9705&to=13425&events=all"
    assert run.incidents.announced == run.incidents._courses == {}


def test_short_trouble_is_not_announced_unless_it_keeps_returning(run):
    for _ in range(20):
        assert run.hold(60, a="stalled") + run.hold(300, a="healthy") == []
    titles = [t for _ in range(100) for t in run.hold(60, a="stalled") + run.hold(30, a="healthy")]
    assert titles == ["a is stalled"]


@pytest.mark.parametrize("period", [130, 300, 900])
def test_a_group_that_flaps_all_day_gives_few_notices_and_is_never_wrongly_called_well(run, period):
    for _ in range(86_400 // (2 * period)):
        run.hold(period, a="healthy")
        run.hold(period, a="stalled")
        assert not run.notices[-1].good
    assert len(run.notices) <= 7
    assert run.hold(3600, a="healthy") == ["a has recovered"]


def test_a_storm_is_one_notice_and_a_rolling_one_is_paced(run):
    assert run.hold(600, **{f"g{n}": "stalled" for n in range(1000)}) == ["1,000 groups are in trouble"]
    lines = run.notices[0].body.splitlines()
    assert (lines[0], lines[-2:]) == ("g0 is stalled. Why.", ["And 990 more.", "http://watcher/"])
    assert run.hold(600) == ["1,000 groups are out of trouble"]

    titles = [t for most in range(120) for t in run.hold(STEP, **{f"h{n}": "stalled" for n in range(most)})]
    titles += run.hold(300, **{f"h{n}": "stalled" for n in range(120)})
    assert len(titles) <= BURST + 15
    assert sum(int(title.split()[0]) if "groups" in title else 1 for title in titles) == 120


def test_a_loss_does_not_wait_and_is_news_in_an_incident(run):
    assert run.hold(5, a="losing_data") + run.hold(200, a="healthy") == []
    assert run.hold(200, a="stalled") == ["a is stalled"]
    assert run.hold(5, a="losing_data") == ["a is losing data"]
    assert run.hold(300, a="stalled") + run.hold(300, a="losing_data") == []
    assert run.hold(10, a="stalled", b="losing_data") == ["b is losing data"]


def test_trouble_that_outlasts_a_silence_is_announced(run):
    run.silenced.add("a")
    assert run.hold(600, a="stalled") == []
    run.silenced.clear()
    assert run.hold(5, a="stalled") == ["a is stalled"]


def test_a_notice_that_reached_nobody_is_repeated_only_while_the_trouble_lasts(run):
    assert run.hold(200, a="stalled", b="stalled") == ["2 groups are in trouble"]
    run.incidents.repeat(["a", "b"])
    assert run.hold(600, a="stalled", b="healthy") == ["a is stalled", "b has recovered"]


@pytest.mark.parametrize(
    ("committed", "trouble"),
    [
        ({"lag": 0}, False),
        ({"lag": 5, "drain_rate": 9}, False),
        ({"lag": 5, "drain_rate": 0}, None),
        ({"lag": 5}, None),
        ({"lag": None}, None),
    ],
)
def test_a_partition_that_never_gets_a_commit_does_not_keep_an_incident_open(committed, trouble):
    parts = [PartitionReading(0, 7, **committed), PartitionReading(1, None)]
    group = GroupReading("g", Verdict.UNKNOWN, topics=[TopicReading("t", parts)])
    assert conditions.of_group(group, batch=False).trouble is trouble


def test_a_group_that_cannot_be_read_has_not_recovered(run):
    run.hold(200, a="stalled")
    assert run.hold(600, [Problem("denied", group="a")]) + run.hold(600, [Problem("broker 1 is down")]) == []
    assert run.hold(600) == ["a is gone"]


@pytest.mark.parametrize(
    ("verdict", "readings", "usual", "batch"),
    [
        ("no_members", {"lag": 5}, True, False),
        ("no_members", {"lag": 0}, False, False),
        ("no_members", {}, None, None),
        ("stalled", {"lag": 5}, True, False),
        ("falling_behind", {"lag": 5}, True, False),
        ("catching_up", {"lag": 5}, None, False),
        ("catching_up", {"lag": 5, "time_to_max_age": 0}, True, True),
        ("no_members", {"lag": 5, "time_to_max_age": 0}, True, True),
        ("no_members", {"lag": 5, "age": 600, "time_to_loss": 3000}, True, False),
        ("no_members", {"lag": 5, "age": 3000, "time_to_loss": 600}, True, True),
        ("losing_data", {"lag": 5}, True, True),
    ],
)
def test_what_is_trouble(verdict, readings, usual, batch):
    group = GroupReading("g", Verdict(verdict), **readings)
    assert [conditions.of_group(group, batch=each).trouble for each in (False, True)] == [usual, batch]


MARKUP = ["@channel", "<!here>", "<@U1>", "[a](http://b)", "*b*", "_i_", "`c`", "~s~", "\n# h", ":x:", "&lt;"]


@given(st.lists(st.sampled_from(MARKUP) | st.text(), min_size=1).map("".join))
def test_a_name_is_text_and_the_link_still_finds_it(name):
    change = Change(name, conditions.Condition(True, "is stalled", f"{name} waits."), 0)
    notice = compose([change], "https://watcher/lag/", "eu")
    evidence, link = notice.body.split("\n")
    assert not re.search(r"[@<>&*`~\[\]#\n]|://|\b_|_\b|:x:", f"{notice.title} {evidence}")
    assert re.fullmatch(r"https://watcher/lag/\?group=[A-Za-z0-9%.-]*&cluster=eu", link)
    assert parse_qs(urlsplit(link).query, keep_blank_values=True)["group"] == [name]
    assert len(compose([change] * 50, "https://watcher", "eu").body) < 1800


def test_a_usual_name_is_unchanged():
    change = Change("billing_v2.eu-west", conditions.Condition(True, "is stalled", "my_topic/7: 1,000/s."), 0)
    assert compose([change], "http://w", "eu")[:2] == (
        "eu: billing_v2.eu-west is stalled",
        "my_topic/7: 1,000/s.\nhttp://w/?group=billing%5Fv2.eu-west&cluster=eu",
    )

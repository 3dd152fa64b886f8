"""`guardian top`, driven by Textual's pilot."""

import contextlib
import threading
import time
from dataclasses import replace

import click
import pytest
from rich.cells import cell_len

from guardian.cli.render import lag_table
from guardian.cli.top import table
from guardian.cli.top.app import Top
from guardian.cli.top.poller import Poller
from guardian.control.demand import ProducerDemand
from guardian.control.overview import overview
from guardian.errors import GuardianError
from guardian.kafka.admin.members import Member
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.service.source import open_source
from guardian.service.watcher_client import WatcherClient
from guardian.watch.filters import filter_report
from guardian.watch.readings import GroupReading, PartitionReading, Point, Report, TopicReading, Verdict
from guardian.watch.sample import Problem
from guardian.watch.scope import Scope
from guardian.wire.signals import Budget
from tests.cli.terminal import on_terminal
from tests.history.running import Running
from tests.services.ports import free_port
from tests.services.waiting import until_async


def group(name, verdict=Verdict.HEALTHY, lag=0, topic="orders", client="worker", **totals):
    partitions = [
        PartitionReading(0, 5, 5, 0, 0.0),
        PartitionReading(1, 7, 7 + (lag or 0), lag, totals.get("age")),
    ]
    return GroupReading(
        name,
        verdict,
        f"Evidence about {name}.",
        members=[Member(f"{client}-{n}-id", f"{client}-{n}", f"/10.0.0.{n}", {topic: [n]}) for n in (0, 1)],
        topics=[TopicReading(topic, partitions)],
        history=[Point(n, lag and lag * n / 9, n, 1000, 500) for n in range(10)],
        lag=lag,
        **totals,
    )


class FakeSource:
    """A source that returns what the test has set."""

    def __init__(self, *groups):
        self.groups = list(groups) or [
            group("audit", lag=3, age=None, topic="payments"),
            group("billing", Verdict.FALLING_BEHIND, 1200, age=2.4, growth=480, time_to_max_age=20),
            group("search", Verdict.STALLED, 50, age=90, topic="clicks"),
        ]
        self.errors, self.failure = [], None
        self.state = {"topics": [], "errors": []}
        self.answering = threading.Event()
        self.answering.set()

    def report(self, groups=(), topics=(), *, partitions=True, history=0):
        self.answering.wait(120)
        if self.failure:
            raise self.failure
        return filter_report(
            Report(time.time(), self.groups, self.errors), groups, topics, partitions=partitions
        )

    def throttle(self):
        return self.state


class Viewer:
    def __init__(self, pilot):
        self.pilot, self.press = pilot, pilot.press

    @property
    def lines(self):
        return [strip.text for strip in self.pilot.app.screen._compositor.render_strips()]

    @property
    def text(self):
        return "\n".join(self.lines)

    def line(self, start):
        return next(" ".join(line.split()) for line in self.lines if line.startswith(f" {start}"))

    @property
    def order(self):
        return [row.reading.group for row in self.pilot.app.table.rows]

    async def sees(self, *texts):
        await until_async(lambda: all(text in self.text for text in texts), message=lambda: self.text)

    async def no_longer_sees(self, text):
        await until_async(lambda: text not in self.text, message=lambda: self.text)


@contextlib.asynccontextmanager
async def viewing(source, size=(80, 24), groups=(), first="as of", clock=time.monotonic):
    with Poller(source, Scope(groups), period=0.2) as poller:
        async with Top(poller, "kafka:9092", clock).run_test(size=size) as pilot:
            await (top := Viewer(pilot)).sees(first)
            yield top


async def test_the_worst_group_is_on_top_with_its_evidence_in_80_columns():
    async with viewing(FakeSource()) as top:
        await top.sees("Evidence about search.", "3 groups  1 stalled  1 falling behind  1 healthy")
        assert top.order == ["search", "billing", "audit"]
        assert top.line("billing").startswith("billing falling behind 1,200 2.4s")
        assert top.line("billing").endswith("+480 ▁▂▂▃▃▄▄▅▅▆")


def share_group(name="jobs"):
    jobs = group(name, Verdict.FALLING_BEHIND, 12_000, age=600, kind="share")
    jobs.members = [Member(f"id-{n}", f"worker-{n}", "/10.0.0.1", {"orders": [0, 1]}) for n in range(3)]
    return jobs


async def test_a_share_groups_partitions_have_no_single_owner_and_its_members_no_lag_of_their_own():
    async with viewing(FakeSource(share_group()), (160, 24)) as top:
        await top.sees("share group · orders · 3 members")
        assert top.line("jobs").endswith("share 3 orders")
        await top.press("enter")
        await top.sees("orders/1")
        assert top.line("orders/1").startswith("orders/1 12.0k 10m")
        assert top.line("orders/1").endswith("shared by 3")
        await top.press("tab")
        await top.sees("worker-2")
        assert top.line("worker-2").startswith("worker-2 10.0.0.1 - - - - - orders/0,1")


async def test_an_unknown_lag_and_age_are_never_drawn_as_zero():
    unknown = group("blind", Verdict.UNKNOWN, None)
    unknown.history = [Point(n, None, None, None, None) for n in range(10)]
    async with viewing(FakeSource(unknown), (100, 40)) as top:
        await top.sees("Lag -", "Age -")
        assert top.line("blind") == "blind unknown - - - - -"


def test_the_lag_table_has_a_kind_column_once_a_group_is_not_classic():
    def table(*groups):
        return [click.unstyle(line) for line in lag_table.lines(Report(0, list(groups)), 80, partitions=True)]

    classic, unknown = group("billing", kind="classic"), group("blind", Verdict.UNKNOWN, None)
    assert "KIND" not in table(classic, unknown)[0]
    lines = table(classic, unknown, share_group(), group("x" * 40, kind="\x1b[2J" * 9))
    rows = {line.split()[0]: " ".join(line.split()[1:]) for line in lines}
    assert rows["GROUP"].startswith("KIND VERDICT")
    assert (rows["jobs"], rows["blind"]) == ("share falling behind 12.0k 10m - - -", "- unknown - - - - -")
    assert all(len(line) <= 80 and line.isprintable() for line in lines)


async def test_a_large_terminal_adds_the_outlook_and_charts():
    async with viewing(FakeSource(), (140, 40)) as top:
        await top.press("down")
        await top.sees("max_age in 20s", "Lag 1,200", "Age 2.4s", "┤")


async def test_sorting_by_key_or_heading_leaves_the_unknown_last():
    async with viewing(FakeSource()) as top:
        await top.press("s")
        assert top.order == ["audit", "billing", "search"]
        await top.press("s")
        assert top.order == ["billing", "search", "audit"]
        await top.sees("LAG▾")
        await top.pilot.click("#groups", offset=(top.lines[2].index("AGE"), 0))
        assert top.order == ["search", "billing", "audit"]
        await top.press("r")
        assert top.order == ["billing", "search", "audit"]
        await top.sees("AGE▴")


async def test_a_filter_takes_a_name_pattern_verdict_or_topic():
    async with viewing(FakeSource()) as top:
        for typed, found in ("ILL", "billing"), ("s*h", "search"), ("stall", "search"), ("paym", "audit"):
            await top.press("/", *typed, "enter")
            await top.sees(f"1 of 3 match {typed}")
            assert top.order == [found]
            await top.press("escape")
            await top.sees("3 groups")
        await top.press("/", *"qrt")  # Each of these is a command outside the filter.
        await top.sees("Nothing matches qrt")


async def test_the_cursor_stays_with_its_group_when_the_order_changes():
    source = FakeSource()
    async with viewing(source) as top:
        await top.press("down")
        await top.sees("Evidence about billing.")
        source.groups = [*source.groups, group("new", Verdict.LOSING_DATA, 9)]
        await top.sees("4 groups")
        assert "Evidence about billing." in top.text


async def test_a_group_opens_to_charts_partitions_and_members():
    source = FakeSource()
    async with viewing(source) as top:
        await top.press("down", "enter")
        await top.sees("Lag 1,200", "Age 2.4s", "━ out", "Partitions 2", "orders/1", "tab switch")
        assert top.line("orders/1").startswith("orders/1 1,200 2.4s")
        await top.press("tab")
        await top.sees("worker-1")
        assert top.line("worker-1").startswith("worker-1 10.0.0.1 1,200 2.4s")
        assert top.line("worker-1").endswith("orders/1")
        source.groups = source.groups[:1]
        await top.sees("billing is not in the readings now")
        assert "worker-1" not in top.text
        await top.press("escape")
        await top.sees("Evidence about audit.")


async def test_the_throttle_shows_in_the_list_and_in_its_own_view():
    source = FakeSource()
    async with viewing(source, (110, 24)) as top:
        budget = Budget(
            version=1, topic="orders", watcher="w", group="billing", rate=480, reason="it is slow"
        )
        demand = ProducerDemand("web-1", "normal", True, 480, 520, 0, 0)
        source.state = {"topics": overview([budget], lambda _: [demand]), "errors": []}
        await top.press("down")
        await top.sees(
            "1 topic throttled", "orders is throttled to 480/s: producers offer 1,000/s, and 520/s"
        )
        assert "480/s" in top.line("billing")
        await top.press("t")
        await top.sees("web-1", "it is slow")
        assert top.line("orders ").startswith("orders 480/s 1,000 480 520")


async def test_missing_signal_topics_are_a_note_but_a_watchers_own_errors_are_errors():
    source = FakeSource()
    source.state = {"topics": [], "errors": ["topic signals does not exist"]}
    async with viewing(source) as top:
        assert "does not exist" not in top.text
        await top.press("t")
        await top.sees("No watcher is publishing budgets.", "topic signals does not exist")
        await top.press("escape")
        source.state = source.state | {"watcher": "guardian"}
        await top.sees("throttle: topic signals does not exist")


async def test_names_are_never_markup_or_escape_codes():
    name, shown = "[b]x[/i]\x1b[2J", "[b]x[/i]\\x1b[2J"
    source = FakeSource(group(name, topic=name, client=name))
    source.errors = [Problem(name)]
    budget = Budget(version=1, topic=name, watcher=name, group=name, rate=1, reason=name)
    source.state = {
        "topics": overview([budget], lambda _: [ProducerDemand(name, "low", True, 1, 1, 0, 0)]),
        "errors": [],
    }
    async with viewing(source, (160, 30)) as top:
        for key, sign in (
            ("home", "GROUP"),
            ("enter", f"{shown}/1"),
            ("tab", "HOST"),
            ("t", "DEMAND"),
            ("e", "ERROR"),
        ):
            await top.press(key)
            await top.sees(shown, sign)
            assert "\x1b" not in top.text
        await top.press("/", *"[/i]")
        await top.sees("1 of 1 match [/i]")


async def test_a_long_name_keeps_both_ends_and_is_whole_below():
    name = "payments-" + "very-" * 8 + "注文-eu-7"
    async with viewing(FakeSource(group(name))) as top:
        await top.sees(f"{name}  healthy")
        first = top.lines[3].split()[0]
        assert first.startswith("payments")
        assert first.endswith("eu-7")
        assert {cell_len(line) for line in top.lines} == {80}


async def test_errors_are_shown_beside_the_readings_and_listed():
    source = FakeSource()
    source.errors = [Problem("group hr is denied"), Problem("broker 2 is down")]
    async with viewing(source) as top:
        await top.sees("2 errors (e lists them): group hr is denied", "billing")
        await top.press("e")
        await top.sees("broker 2 is down")


@pytest.mark.parametrize(
    ("failure", "cause"),
    [(GuardianError("Kafka is down"), "Kafka is down"), (KeyError("secret"), "KeyError")],
)
async def test_a_failure_hides_the_readings_until_it_ends(failure, cause):
    source = FakeSource()
    async with viewing(source) as top:
        await top.press("down", "enter")
        await top.sees("orders/1")
        source.failure = failure
        await top.sees("no readings", cause)
        await top.no_longer_sees("1,200")
        assert "secret" not in top.text
        source.failure = None
        await top.sees("orders/1", "as of")


async def test_while_the_source_hangs_keys_work_and_the_readings_are_marked_old():
    source, skipped = FakeSource(), 0
    async with viewing(source, clock=lambda: time.monotonic() + skipped) as top:
        source.answering.clear()
        skipped = 60
        await top.press("end")
        await top.sees("no new sample for", "Evidence about audit.")
        assert top.pilot.app.table.has_class("stale")
        source.answering.set()


async def test_of_a_thousand_groups_only_those_in_view_are_drawn(monkeypatch):
    one, drawn, cell = group("", lag=5), set(), table.cell
    monkeypatch.setattr(
        table, "cell", lambda column, text, *rest: drawn.add(text) or cell(column, text, *rest)
    )
    async with viewing(FakeSource(*(replace(one, group=f"group-{n:03}") for n in range(1000)))) as top:
        await top.sees("1,000 groups", "group-000")
        await top.press("end")
        await top.sees("group-998", "group-999  healthy")
        await top.press("pageup", "pageup")
        await top.no_longer_sees("group-999")
        assert len([text for text in drawn if text.startswith("group-")]) < 100


async def test_no_size_is_too_small():
    async with viewing(FakeSource()) as top:
        for size in (12, 3), (40, 10), (200, 60):
            await top.pilot.resize_terminal(*size)
            await top.press("enter", "tab", "t", "e", "escape")
        await top.sees("Evidence about search.")


@pytest.fixture
def watched(kafka):
    """A group that is 30 records behind, and a watcher that protects it."""
    topic, name, prefix = kafka.create_topic(2), kafka.unique("top"), kafka.unique("signals")
    written = int(time.time() - 100) * 1000
    kafka.produce(topic, [{"value": "x", "partition": n % 2, "timestamp": written} for n in range(100)])
    kafka.commit(name, topic, {0: 50, 1: 20})
    rule = {"group": name, "topic": topic, "max_age": 600}
    config = {"kafka": kafka.settings, "listen": "0", "groups": name, "interval": 0.5, "protect": [rule]}
    with Service(Config.parse(config | {"signal_prefix": prefix})) as service:
        yield name, topic, prefix, service.url


async def test_real_kafka_and_a_real_watcher_show_the_same(kafka, watched, monkeypatch, guardian):
    name, topic, prefix, url = watched
    monkeypatch.setenv("GUARDIAN_SIGNAL_PREFIX", prefix)
    groups = [name, name + "x"]
    for watcher in None, url:
        with open_source(kafka.settings, watcher, Scope(groups)) as source:
            async with viewing(source, (120, 30), groups) as top:
                await top.sees("no members", f"did you mean {name}?", f"{topic} is protected")
                assert top.line(name).startswith(f"{name} no members 30 ")
                await top.press("enter")
                await top.sees(f"{topic}/1")
                assert top.line(f"{topic}/1").startswith(f"{topic}/1 30 ")

    with on_terminal(guardian, "top", "-b", kafka.bootstrap, "-g", name) as (process, terminal):
        process.wait_until(lambda: "30 records wait" in terminal.output)
        terminal.type("/quiet\r")  # In one write, as over a slow connection: the q must not quit.
        process.wait_until(lambda: "0 of 1 match quiet" in terminal.output)
        terminal.type("\x03")
        assert process.wait(60) == 0
    assert "\x1b[?1049l" in terminal.output


async def test_a_watchers_events_and_week_are_shown_from_before_its_restart(tmp_path):
    settings = {"path": tmp_path / "history.db"}
    with Running(**settings) as run:
        run.sample(group("billing", Verdict.STALLED, 80_000))
        run.sample(group("billing"), after=3 * 86_400)
    with Running(run.now, **settings) as run:

        class Restarted(FakeSource, WatcherClient):
            def get(self, path, query):
                return run.http.get(path, params={key: each for key, each in query.items() if each}).json()

        async with viewing(Restarted(group("billing")), (100, 30)) as top:
            await top.press("v")
            await top.sees("Stalled. Evidence about billing.", "The watcher started.")
            await top.press("escape", "enter")
            await top.sees("Lag 0", "z zoom")
            assert "80.0k" not in top.text
            await top.press(*"zzz")
            await top.sees("-7d", "80.0k")


def test_a_pipe_is_refused(guardian):
    result = guardian("top", "-b", f"127.0.0.1:{free_port()}")
    assert result.returncode == 1
    assert "use `guardian lag`" in result.stderr


def test_a_watcher_that_is_not_there_gets_one_line(guardian):
    with on_terminal(guardian, "top", "--watcher", f"127.0.0.1:{free_port()}") as (process, terminal):
        assert process.wait(60) == 1
    (line,) = terminal.output.splitlines()
    assert "cannot reach the watcher" in line

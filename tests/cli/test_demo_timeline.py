"""The demo announces and draws only what its measurements show."""

import math

import pytest
from rich.cells import cell_len

from guardian.cli.demo import screen, text
from guardian.cli.demo.timeline import HISTORY_SECONDS, STEPS, Measurement, Timeline, Traffic
from guardian.watch.readings import Verdict


def simulate(seconds, *, throttle=True, rush=1000, **changes):
    """The timeline of a fluid model: 300/s and then `rush`, into a consumer that drains 500/s."""
    timeline, totals, budget = Timeline(), Traffic(), None
    for tick in range(int(seconds * 4) + 1):
        lag, offered = totals.written - totals.drained, 300 if tick < 24 else rush
        if throttle and (budget or lag > 4000):
            budget = 500 + (2500 - lag) / 6.7
        age = next((tick / 4 - m.at for m in timeline.measurements if m.totals.written >= totals.drained), 0)
        readings = {
            "lag": round(lag),
            "age": age,
            "verdict": Verdict.FALLING_BEHIND if lag > 1500 else Verdict.HEALTHY,
            "budget": budget,
            "pool": 90 if lag else 24,
            "paused": 4 * (lag > 2000),
        }
        timeline.observe(Measurement(tick / 4, totals, **readings | changes))
        written = min(offered, budget or math.inf)
        step = offered, written, offered - written, min(500, written + 4 * lag)
        totals = Traffic(*(total + rate / 4 for total, rate in zip(totals, step, strict=True)))
    return timeline


def steps(timeline):
    return [milestone.step for milestone in timeline.milestones]


def test_an_overload_is_announced_step_by_step_with_its_figures():
    timeline = simulate(60)
    assert sorted(steps(timeline)) == sorted(STEPS)
    assert timeline.reached("overload").text == "1,000/s come in, but only 500/s go out."
    assert timeline.reached("overload").at < timeline.reached("throttled").at < timeline.reached("settled").at
    assert "Not seen" not in "\n".join(text.summary(timeline))


def test_the_age_is_not_called_settled_at_its_peak():
    timeline = simulate(60)
    peak = max(timeline.measurements, key=lambda measurement: measurement.age)
    assert timeline.reached("settled").at > peak.at + 8


def test_without_an_overload_nothing_but_calm_is_announced():
    assert steps(simulate(60, rush=400)) == ["calm"]


def test_a_throttle_that_never_engages_is_not_claimed():
    summary = "\n".join(text.summary(simulate(60, throttle=False)))
    assert "Throttle  not engaged" in summary
    assert "Not seen in this run: throttled, settled." in summary
    assert "Without the throttle" not in summary


def test_a_short_run_says_what_it_did_not_reach():
    summary = " ".join(" ".join(text.summary(simulate(3))).split())
    assert "900 offered, 900 written, 0 refused" in summary
    assert "Not seen in this run: overload, " in summary
    assert "A full run takes 60s." in summary


def test_unknown_readings_are_not_summarized_as_zero():
    summary = list(text.summary(simulate(3, lag=None, age=None)))
    assert "  Lag       peak -, last -" in summary


def test_a_long_run_keeps_a_bounded_history_and_its_peak():
    timeline = simulate(2 * HISTORY_SECONDS)
    assert len(timeline.measurements) == len(timeline.rates) <= 4 * HISTORY_SECONDS + 1
    assert timeline.peak_lag > 4000 > max(measurement.lag for measurement in timeline.measurements)


@pytest.mark.parametrize(
    "size", [screen.MIN_SIZE, (80, 24), (81, 30), (122, 21), (143, 40), (300, 90), (20, 3)]
)
@pytest.mark.parametrize("seconds", [0, 30])
def test_the_screen_fits_the_terminal(size, seconds):
    drawn = screen.draw(simulate(seconds), "a-broker-with-a-long-name:9092," * 9, 60, *size).plain.split("\n")
    assert len(drawn) <= size[1]
    assert max(map(cell_len, drawn)) <= size[0]


def test_at_80_by_24_the_screen_has_every_part_uncut():
    for seconds in 8, 12, 16, 60:
        timeline = simulate(seconds)
        drawn = screen.draw(timeline, "kafka:9092", 60, 80, 24).plain
        assert "…" not in drawn
        assert timeline.milestones[-1].text in drawn
    for part in "offers", "1,000/s", "90/100", "budget 50", "Rate", "Age", "Pool", "Lag", "written":
        assert part in drawn


def test_an_error_is_shown_as_text():
    timeline, written = simulate(1, error="[red]down\x1b[2J"), []
    text.Table(written.append).show(timeline)
    for shown in (
        screen.draw(timeline, "kafka", 60, 80, 24).plain,
        written[-1],
        "".join(text.summary(timeline)),
    ):
        assert "[red]down\\x1b[2J" in shown

"""The demo tells and draws only what its measurements show."""

import math

import pytest
from rich.cells import cell_len

from guardian.cli.demo import lines, picture
from guardian.cli.demo.story import KEPT, STEPS, Flow, Moment, Story
from guardian.watch.readings import Verdict


def played(seconds, *, throttle=True, rush=1000, **changes):
    """A story of a fluid model: 300/s and then `rush`, into a consumer that drains 500/s."""
    story, totals, budget = Story(), Flow(), None
    for tick in range(int(seconds * 4) + 1):
        lag, offered = totals.written - totals.drained, 300 if tick < 24 else rush
        if throttle and (budget or lag > 4000):
            budget = 500 + (2500 - lag) / 6.7
        age = next((tick / 4 - m.at for m in story.moments if m.totals.written >= totals.drained), 0)
        readings = {
            "lag": round(lag),
            "age": age,
            "verdict": Verdict.FALLING_BEHIND if lag > 1500 else Verdict.HEALTHY,
            "budget": budget,
            "pool": 90 if lag else 24,
            "paused": 4 * (lag > 2000),
        }
        story.observe(Moment(tick / 4, totals, **readings | changes))
        written = min(offered, budget or math.inf)
        step = offered, written, offered - written, min(500, written + 4 * lag)
        totals = Flow(*(total + rate / 4 for total, rate in zip(totals, step, strict=True)))
    return story


def steps(story):
    return [event.step for event in story.events]


def test_an_overload_is_told_step_by_step_with_its_figures():
    story = played(60)
    assert sorted(steps(story)) == sorted(STEPS)
    assert story.told("overload").text == "1,000/s come in, but only 500/s go out."
    assert story.told("overload").at < story.told("throttled").at < story.told("settled").at
    assert "Not seen" not in "\n".join(lines.summary(story))


def test_the_age_is_not_called_settled_at_its_peak():
    story = played(60)
    peak = max(story.moments, key=lambda moment: moment.age)
    assert story.told("settled").at > peak.at + 8


def test_without_an_overload_nothing_but_calm_is_told():
    assert steps(played(60, rush=400)) == ["calm"]


def test_a_throttle_that_never_engages_is_not_claimed():
    summary = "\n".join(lines.summary(played(60, throttle=False)))
    assert "Throttle  not engaged" in summary
    assert "Not seen in this run: throttled, settled." in summary
    assert "Without the throttle" not in summary


def test_a_short_run_says_what_it_did_not_reach():
    summary = " ".join(" ".join(lines.summary(played(3))).split())
    assert "900 offered, 900 written, 0 refused" in summary
    assert "Not seen in this run: overload, " in summary
    assert "The whole story takes 60s." in summary


def test_unknown_readings_are_not_summed_up_as_zero():
    summary = list(lines.summary(played(3, lag=None, age=None)))
    assert "  Lag       peak -, last -" in summary


def test_a_long_run_keeps_a_bounded_past_and_its_peak():
    story = played(2 * KEPT)
    assert len(story.moments) == len(story.rates) <= 4 * KEPT + 1
    assert story.peak_lag > 4000 > max(moment.lag for moment in story.moments)


@pytest.mark.parametrize(
    "size", [picture.SMALLEST, (80, 24), (81, 30), (122, 21), (143, 40), (300, 90), (20, 3)]
)
@pytest.mark.parametrize("seconds", [0, 30])
def test_the_picture_fits_the_terminal(size, seconds):
    drawn = picture.draw(played(seconds), "a-broker-with-a-long-name:9092," * 9, 60, *size).plain.split("\n")
    assert len(drawn) <= size[1]
    assert max(map(cell_len, drawn)) <= size[0]


def test_at_80_by_24_the_picture_has_every_part_uncut():
    for seconds in 8, 12, 16, 60:
        story = played(seconds)
        drawn = picture.draw(story, "kafka:9092", 60, 80, 24).plain
        assert "…" not in drawn
        assert story.events[-1].text in drawn
    for part in "offers", "1,000/s", "90/100", "budget 50", "Rate", "Age", "Pool", "Lag", "written":
        assert part in drawn


def test_trouble_is_shown_as_text():
    story, written = played(1, trouble="[red]down\x1b[2J"), []
    lines.Table(written.append).show(story)
    for shown in picture.draw(story, "kafka", 60, 80, 24).plain, written[-1], "".join(lines.summary(story)):
        assert "[red]down\\x1b[2J" in shown

"""Tables and numbers, apart from Kafka."""

import click
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len

from guardian.cli.render.lag_table import lines
from guardian.watch import formatting
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.report_json import from_json, to_json
from tests.watch.world import World


def test_numbers_read_as_people_write_them():
    assert list(map(formatting.count, [None, 0, 9999, 12_345, 999_600, 2**63])) == [
        "-",
        "0",
        "9,999",
        "12.3k",
        "1.0M",
        "9.2E",
    ]
    assert list(map(formatting.duration, [0, 2.44, 59.7, 200, 18_120, 86_400])) == [
        "0s",
        "2.4s",
        "1m",
        "3m20s",
        "5h02m",
        "1d",
    ]
    assert list(map(formatting.growth, [None, -0.01, 0.26, 480.5, -12_000])) == [
        "-",
        "0",
        "+0.3",
        "+480",
        "-12.0k",
    ]


@given(
    name=st.text(min_size=1, max_size=200),
    topic=st.text("abc.-", min_size=1, max_size=249),
    lag=st.integers(0, 2**63),
    age=st.floats(0, 365 * 86400),
    rate=st.floats(-1e9, 1e9),
)
def test_the_table_fits_80_columns_with_whole_names_and_no_escape_codes(name, topic, lag, age, rate):
    numbers = {"lag": lag, "age": age, "age_estimated": True, "drain_rate": abs(rate), "growth": rate}
    topics = [TopicReading(topic, [PartitionReading(0, lag, lag, **numbers)], **numbers)]
    group = GroupReading(name, Verdict.FALLING_BEHIND, f"{topic}/0 is stuck.", topics=topics, **numbers)
    shown = [click.unstyle(line) for line in lines(Report(0, [group]), 80, partitions=True)]
    assert max(map(cell_len, shown)) <= 80
    assert all(line.isprintable() for line in shown)
    assert topic in "".join(shown)
    assert not name.isprintable() or name in "".join(shown)


def test_a_report_survives_json():
    report = Report(1.5, [World(max_age=30).run(20)])
    assert from_json(to_json(report)) == report

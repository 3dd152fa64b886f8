"""The chart that the demo and `top` share."""

from hypothesis import given
from hypothesis import strategies as st

from guardian.cli.render.chart import Chart, Highlight, Series, resample
from guardian.watch import formatting


def draw(values, kind="area", width=10, height=3, **options):
    times = [index + 0.5 for index in range(len(values))]
    series = [Series("", values, "red", kind)]
    chart = Chart("Lag", times, (0, len(values)), series, formatting.count, height, **options)
    return [line.plain for line in chart.lines(width)]


def test_an_area_is_as_high_as_its_value():
    assert draw([25, 50, 75, 100]) == ["Lag", "  100┤  ▄█", "    0┤▄███"]


def test_zero_and_unknown_look_different():
    assert draw([0, None, 0, None])[-1] == "    0┤▁ ▁ "


def test_a_line_is_joined_across_a_jump():
    assert draw([0, 0, 0, 0, 8, 8, 8, 8], "line")[1:] == ["    8┤  ⡏⠉", "    0┤⣀⣀⠇ "]


def test_the_scale_ends_on_a_round_number_in_the_largest_unit():
    def top(peak, format_value, **options):
        chart = Chart("", [0], (0, 1), [Series("", [peak], "red")], format_value, 3, **options)
        return list(chart.lines(20))[1].plain.partition("┤")[0].strip()

    assert top(2345, formatting.count) == "3,000"
    assert top(7, formatting.count, ceiling=20) == "20"
    assert top(170, formatting.duration, units=(1, 60, 3600)) == "3m"


def test_a_guide_does_not_stretch_the_scale():
    assert draw([500, 500, 500, 500], "guide", ceiling=10)[1:] == ["   10┤    ", "    0┤    "]


def test_a_highlight_colours_the_times_when_it_is_active():
    highlight = Highlight("paused", [False, True], "blue")
    chart = Chart(
        "", [0.5, 1.5], (0, 2), [Series("", [1, 1], "red", "area")], formatting.count, 2, highlight=highlight
    )
    assert [span.style for span in list(chart.lines(8))[1].spans] == ["dim", "red", "blue"]


def test_few_samples_are_joined_but_an_outage_is_left_blank():
    assert resample([0, 4], [0, 4], (0, 4), 4) == [0, 1.5, 2.5, 4]
    assert resample([0, 1, 8, 9], [5] * 4, (0, 10), 5) == [5, None, None, None, 5]


@given(
    st.lists(st.none() | st.floats(0, 1e15), max_size=40),
    st.sampled_from(["area", "line", "guide"]),
    st.integers(8, 120),
    st.integers(3, 20),
)
def test_any_values_fill_the_size_asked_for(values, kind, width, height):
    times = list(range(len(values)))
    chart = Chart(
        "Lag", times, (0, 40), [Series("x", values, "red", kind)], formatting.count, height, ["a", "b"]
    )
    lines = list(chart.lines(width))
    assert len(lines) == height
    assert max(map(len, lines)) == width

"""Write seven days of history for 1,000 groups of 100 partitions, and time each chart's data over HTTP.

Every frame goes through the product's own writing, merging and trimming. To finish in minutes, old samples are
written only as densely as the resolution that will be left of them, and readings become points only once.
"""

import math
import random
import statistics
import time
from itertools import pairwise
from urllib.request import urlopen

import click
from starlette.applications import Starlette

from guardian.history import file, measures
from guardian.history.database import Batch
from guardian.history.events import KINDS, Event
from guardian.history.history import History
from guardian.history.measures import Frame
from guardian.history.routes import routes
from guardian.history.settings import HistorySettings
from guardian.service.web import serving
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import Sample
from tests.services import processes

DAY = 86_400
INTERVALS = 600, 60, 10, 2  # Between samples, from the week's start to its end.
# Samples at each of the shorter intervals. They are more than the file can keep, of groups and of partitions.
DENSE, DENSE_PARTITIONS = 1700, 430
TOPICS = [f"topic-{n:03}" for n in range(100)]
RANGES = "5m", "20m", "1h", "4h", "6h", "1d", "2d", "7d"


def report(count, chance):
    """Every group is behind and every value differs, which takes more room than a healthy cluster does."""

    def group(index):
        topics = [
            TopicReading(name, [PartitionReading(n, lag=chance.randrange(10**5)) for n in range(20)])
            for name in TOPICS[index % 20 :: 20]
        ]
        rates = {name: chance.uniform(10, 5000) for name in ("age", "produce_rate", "drain_rate")}
        lag = sum(part.lag for topic in topics for part in topic.partitions)
        return GroupReading(f"group-{index:05}", Verdict.HEALTHY, topics=topics, lag=lag, max_age=60, **rates)

    return Report(0, list(map(group, range(count))))


def sample_times(end):
    """Each time, and whether any resolution could still hold its partitions at the end."""
    starts = [end - 7 * DAY, *(end - DENSE * interval for interval in INTERVALS[1:]), end]
    for interval, (start, stop) in zip(INTERVALS, pairwise(starts), strict=True):
        for now in range(start, stop, interval):
            needed = min((each for each in INTERVALS if end - now <= DENSE_PARTITIONS * each), default=3600)
            yield now, now % needed < interval


def write_week(history, recorder, reports, clock, end):
    """Returns the largest size on disk."""
    chance, storage, peak, previous = random.Random(2), history._storage, 0, {}
    rates = measures.THROTTLE.columns
    throttle = [{"topic": name} | {rate: chance.uniform(10, 5000) for rate in rates} for name in TOPICS[:10]]
    samples = [
        {
            measures.GROUPS: measures.group_points(each),
            measures.PARTITIONS: measures.partition_points(each),
            measures.THROTTLE: measures.throttle_points(throttle),
        }
        for each in reports
    ]
    for index, (now, with_partitions) in enumerate(sample_times(end)):
        frames = [
            Frame(measure, previous.get(measure, now), now, points)
            for measure, points in samples[index % 2].items()
            if with_partitions or measure is not measures.PARTITIONS
        ]
        previous |= {frame.measure: now for frame in frames}
        groups = chance.choices(reports[0].groups, k=20)
        events = [Event(now, chance.choice(KINDS), g.group, None, 1, 2, "Some text. " * 10) for g in groups]
        clock[0] = now
        storage.write([Batch(recorder.identity, frames, events)], now)
        peak = max(peak, file.size(storage.path))
        assert not history.problem, history.problem
    return peak


def time_answers(url, repeats):
    """Prints the median milliseconds of each chart and range, and returns the longest."""
    paths = {
        "group": "history/group?group=group-00007&",
        "partitions": "history/partitions?group=group-00007&",
        "trends, all": "history/trends?",
        "throttle": "history/throttle?",
        "events": "events?",
        "events, one group": "events?group=group-00007&",
    }

    def took(path):
        began = time.monotonic()
        with urlopen(f"{url}/api/v1/{path}") as response:
            response.read()
        return 1000 * (time.monotonic() - began)

    print(f"{'ms':18}", *(f"{each:>5}" for each in RANGES))
    longest = 0
    for name, path in paths.items():
        row = [statistics.median(took(f"{path}since={each}") for _ in range(repeats)) for each in RANGES]
        print(f"{name:18}", *(f"{each:5.0f}" for each in row), flush=True)
        longest = max(longest, *row)
    return longest


def print_resolutions(recorder, now):
    def spans(db, cluster):
        query = "SELECT measure, step, min(since) FROM frames WHERE measure != 'throttle' GROUP BY 1, 2"
        return db.execute(query).fetchall()

    for measure, step, oldest in recorder._storage.read(recorder.identity, spans)[0]:
        print(f"  {measure}s at {f'{step} s' if step else 'every sample'}: {(now - oldest) / 3600:.1f} h")


@click.command(help=__doc__)
@click.option("--groups", default=1000, show_default=True)
@click.option("--repeats", default=3, show_default=True, help="Requests for each figure.")
def main(groups, repeats):
    chance, clock, end = random.Random(1), [0], math.floor(time.time())
    reports = [report(groups, chance) for _ in range(2)]
    with processes.scratch() as folder:
        history = History(HistorySettings(path=folder / "history.db"), clock=lambda: clock[0])
        recorder = history.cluster(None, "kafka:9092")
        began = time.process_time()
        peak = write_week(history, recorder, reports, clock, end)
        print(f"Written in {time.process_time() - began:.0f} s of CPU time. It keeps:")
        print_resolutions(recorder, end)

        began = time.process_time()
        for index in range(60):
            reports[index % 2].time = clock[0] = clock[0] + 2
            recorder.add(reports[index % 2], Sample(0, 0))
            history.flush()
            peak = max(peak, history.status()["bytes"])
        cost = (time.process_time() - began) / 60
        print(f"A sample costs {1000 * cost:.0f} ms in the full file: {cost / 2:.1%} of a core at one in 2 s")

        with history, serving(Starlette(routes=routes(history)), "127.0.0.1", 0) as url:
            longest = time_answers(url, repeats)
    for result, target, met in (
        (f"At most {peak / 1e6:.0f} MB on disk", "500 MB", peak <= 500e6),
        (f"The slowest chart took {longest:.0f} ms", "300 ms", longest <= 300),
    ):
        print(f"{result} (target: at most {target}): {'met' if met else 'MISSED'}")


if __name__ == "__main__":
    main()

"""The real watcher service, with its real history, on readings that a test writes instead of Kafka's."""

import contextlib
import time
from unittest import mock

from guardian.control.demand import ProducerDemand
from guardian.control.overview import overview
from guardian.errors import GuardianError
from guardian.history.history import History
from guardian.kafka.admin.members import Member
from guardian.service.config import Config
from guardian.service.notifying import NoticeLoop
from guardian.service.service import Service
from guardian.service.throttling import ThrottleLoop
from guardian.watch.analysis.forecasts import add_up_group
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import Sample
from guardian.wire.signals import Budget, PriorityLimits
from tests.services.ports import free_port
from tests.services.waiting import until


def group(
    name, verdict="healthy", lags=(10, 20), *, topic="orders", client="app", rates=(100, 100), **fields
):
    """A lag of None is a partition that could not be read. `rates` are the group's in and out."""
    produce, drain = (rate / len(lags) for rate in rates)
    partitions = [
        PartitionReading(n)
        if lag is None
        else PartitionReading(n, 0, lag, lag, lag / produce, False, produce, drain)
        for n, lag in enumerate(lags)
    ]
    members = [Member(f"{client}-1", client, "/10.0.0.7", {topic: list(range(len(lags)))})]
    topics = [TopicReading(topic, partitions)]
    reading = GroupReading(
        name, Verdict(verdict), f"{topic}: It keeps pace.", "stable", "classic", members, topics
    )
    add_up_group(reading)
    vars(reading).update(fields)
    return reading


def throttled(topic, protected, rate, producers, *, reason="the age is near max_age", uncontrolled=0):
    """The throttle's topics. `producers` has what each admits and refuses, by name."""
    limits = PriorityLimits(normal=rate)
    budget = Budget(
        version=1,
        topic=topic,
        watcher="w",
        group=protected,
        rate=rate,
        limits=limits,
        reason=reason,
        uncontrolled=uncontrolled,
    )
    demands = [ProducerDemand(name, "normal", True, *rates, 0, 0) for name, rates in producers.items()]
    return overview([budget], lambda _: demands)


class Scene:
    """Stands in for one cluster's `Watcher`. `groups` and `topics` are functions of the seconds since `began`."""

    def __init__(self, groups, topics=lambda _: []):
        self.groups, self.topics = groups, topics
        self.began = time.time()
        self.failure = None  # If set, samples fail with this message.
        self.late = 0  # Samples are dated this many seconds ago.
        self.address = f"127.0.0.1:{free_port()}"  # Only names the cluster in the history.

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    @property
    def cluster(self):
        return Sample(time.monotonic(), time.time())

    def read(self):
        if self.failure:
            raise GuardianError(self.failure)
        return self.report(time.time() - self.late)

    def report(self, now):
        return Report(now, self.groups(now - self.began))

    def throttle(self, now=None):
        return {"topics": self.topics((now or time.time()) - self.began), "errors": []}


@contextlib.contextmanager
def watching(scenes, folder, past=(), **settings):
    """Yields the URL. `scenes` are by cluster name, or None. An earlier watcher sampled at the `past` seconds."""
    clusters = {name: {"kafka": {"bootstrap.servers": scene.address}} for name, scene in scenes.items()}
    settings |= clusters.get(None, {"clusters": clusters})
    config = Config(listen="127.0.0.1:0", interval=0.5, history={"path": folder / "history.db"}, **settings)
    for name, scene in scenes.items():
        _record(config, name, scene, past)

    def throttle_loop(*arguments, cluster, **options):
        loop = ThrottleLoop(*arguments, cluster=cluster, **options)
        loop.state, loop.start, loop.stop = scenes[cluster].throttle, mock.Mock(), mock.Mock()
        return loop

    with (
        mock.patch("guardian.service.cluster.Watcher", side_effect=scenes.values()),
        mock.patch("guardian.service.cluster.ThrottleLoop", throttle_loop),
        mock.patch.multiple(NoticeLoop, start=mock.Mock(), stop=mock.Mock()),
        Service(config) as service,
    ):
        until(lambda: all(cluster.monitor.succeeded_at for cluster in service.clusters))
        yield service.url


def _record(config, name, scene, past):
    now = scene.began
    history = History(config.history, clock=lambda: now)
    recorder = history.cluster(name, scene.address, lambda: scene.throttle(now))
    with history:
        for seconds in past:
            now = scene.began + seconds
            recorder.add(scene.report(now), scene.cluster)
            history.flush()

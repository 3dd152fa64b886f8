"""Runs producers, a topic, consumer groups and watchers together, with the delays of a real cluster."""

import math
from collections import deque
from dataclasses import dataclass, field
from random import Random
from statistics import mean, pstdev

from guardian.control.controller import PERIOD, Controller
from guardian.control.rules import Rule
from guardian.watch.sample import GroupSample, LogOffsets, Problem, Sample, TopicSample
from guardian.wire.signals import Budget
from tests.throttle.simulation.consumers import Group, Partition, SimulatedGroup
from tests.throttle.simulation.distributions import split_by_weight
from tests.throttle.simulation.producers import TOPIC, SimulatedProducer

SIGNAL_DELAY = 0.1  # Each way.
TAKEOVER_TIME = 8.0  # A 6 s session, a heartbeat and a rebalance.


@dataclass
class Scenario:
    loads: list
    groups: list = field(default_factory=lambda: [Group()])
    rule: dict = field(default_factory=dict)
    weights: tuple = (1,) * 8  # Each partition's share of the traffic.
    seconds: float = 120
    watchers: tuple = ((0, math.inf),)  # Each replica's (start, end). The first live one publishes.
    faults: tuple = ()  # (start, end, what cannot be read): "group", "cluster" or a tuple of partitions.
    history: int = 0  # Records in each partition that were consumed before the start.
    seed: int = 0
    step: float = 0.1


class Simulation:
    def __init__(self, scenario):
        self.scenario = scenario
        self.random = random = Random(scenario.seed)
        self.rules = [
            Rule(**{"group": group.name, "topic": TOPIC, "max_age": 30} | scenario.rule)
            for group in scenario.groups
        ]
        self.log = [Partition() for _ in scenario.weights]
        for partition in self.log if scenario.history else ():
            partition.append(scenario.history, 0.0)
        self.groups = [SimulatedGroup(group, self.log, random) for group in scenario.groups]
        self.producers = [SimulatedProducer(load, f"p{n}", random) for n, load in enumerate(scenario.loads)]
        self.controllers = [Controller(self.rules, "guardian") for _ in scenario.watchers]
        self.in_transit = deque()
        self.published = []  # Each budget, with its time.
        self.sample_at = random.uniform(0, PERIOD)
        self.now = 0.0

    def run(self):
        scenario, step = self.scenario, self.scenario.step
        slices = 1 + len(self.producers) // 250  # With many producers, each step runs only one slice of them.
        for tick in range(round(scenario.seconds / step)):
            now = self.now = tick * step
            self._deliver(now)
            written = 0
            for producer in self.producers[tick % slices :: slices]:
                written += producer.offer(now, step * slices)
                self.in_transit += [(now + SIGNAL_DELAY, report) for report in producer.report(now)]
            for partition, count in zip(
                self.log, split_by_weight(self.random, written, scenario.weights), strict=True
            ):
                if count:
                    partition.append(count, now)
            for group in self.groups:
                group.step(now, step)
            if now >= self.sample_at:
                self.sample_at += PERIOD + self.random.uniform(0, 0.02)
                self._watch(now)
        self.handled = self.groups[0].handled
        while self.now < 10 * scenario.seconds and not all(group.drained for group in self.groups):
            self.now += step
            for group in self.groups:
                group.step(self.now, step)
        return self

    @property
    def peak(self):
        """The highest age, as a fraction of max_age."""
        return max(group.peak for group in self.groups) / self.rules[0].max_age

    def series(self, what, start=0, end=None, producers=None):
        """The counter named "admitted", "refused" or "would_refuse", for each second."""
        counters = [getattr(producer, what) for producer in producers or self.producers]
        seconds = range(start, int(end or self.scenario.seconds))
        return [sum(counter[second] for counter in counters) for second in seconds]

    def rate(self, what, start=0, end=None, producers=None):
        return mean(self.series(what, start, end, producers))

    def variation(self, start):
        admitted = self.series("admitted", start)
        return pstdev(admitted) / mean(admitted)

    def budget(self, when):
        return next(budget for at, budget in reversed(self.published) if at <= when)

    def _deliver(self, now):
        while self.in_transit and self.in_transit[0][0] <= now + 1e-9:
            signal = self.in_transit.popleft()[1]
            if isinstance(signal, Budget):
                for producer in self.producers:
                    producer.receive(signal, now)
            else:
                for controller in self.controllers:
                    controller.reports.add(signal, now)

    def _watch(self, now):
        sample = Sample(
            now,
            now,
            {
                group.group.name: GroupSample({TOPIC: dict(group.commits)}, group.members(TOPIC, now))
                for group in self.groups
            },
            {
                TOPIC: TopicSample(
                    len(self.log), {n: LogOffsets(0, p.end, p.end) for n, p in enumerate(self.log)}
                )
            },
        )
        for start, end, what in self.scenario.faults:
            if start <= now < end:
                sample.problems.append(Problem(f"cannot read {what}"))
                if what in ("group", "cluster"):
                    sample.groups.clear()
                if what == "cluster":
                    sample.topics.clear()
                for partition in what if isinstance(what, tuple) else ():
                    del sample.topics[TOPIC].logs[partition]
        takeover_at = 0
        for controller, (start, end) in zip(self.controllers, self.scenario.watchers, strict=True):
            if start <= now < end:
                budgets = controller.step(sample)
                if now >= takeover_at:
                    self.published += [(now, budget) for budget in budgets]
                    self.in_transit += [(now + SIGNAL_DELAY, budget) for budget in budgets]
            takeover_at = end + TAKEOVER_TIME

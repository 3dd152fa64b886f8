"""Starts and ends outages, one at a time."""

import time

from tests.campaign import conditions, topics
from tests.campaign.conditions import Conditions
from tests.campaign.plan import IGNORED_PERCENT

_OUTPUT_PARTITIONS = 3


class Outages:
    def __init__(self, cluster, folder, longest):
        self._cluster = cluster
        self._path = folder / "conditions"
        self._longest = longest
        self.output_topics = [cluster.create_topic(_OUTPUT_PARTITIONS)]  # in the order of their use
        self._announce()

    def run(self, step):
        outage = step.kind.removeprefix("outage-")
        # Only other records' failures show that the app's own class means an outage, so most must fail.
        ignored = IGNORED_PERCENT if outage == "own-class" else (IGNORED_PERCENT, 60, 95)[step.choice % 3]
        if missing := outage == "missing-topic":
            # Outputs move on to a topic that is not there yet. To delete theirs would destroy the evidence.
            self.output_topics.append(self._cluster.unique("outputs"))
        self._announce("" if missing else outage, ignored)
        time.sleep(self._longest * step.size)
        if missing:
            topics.create(self._cluster, self.output_topics[-1], _OUTPUT_PARTITIONS)
        self._announce()

    def _announce(self, *outage):
        conditions.write(self._path, Conditions(self.output_topics[-1], *outage))

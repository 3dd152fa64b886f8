"""A history with its API, on a clock that the test moves."""

import contextlib

from starlette.applications import Starlette
from starlette.testclient import TestClient

from guardian.history.history import History
from guardian.history.routes import routes
from guardian.history.settings import HistorySettings
from guardian.watch.readings import GroupReading, PartitionReading, Report, TopicReading, Verdict
from guardian.watch.sample import Sample

START = 1_800_000_000  # A whole hour.


def group(name="g", lag=0, verdict=Verdict.HEALTHY, lags=None, **fields):
    partitions = [PartitionReading(n, lag=each) for n, each in enumerate(lags or [lag])]
    return GroupReading(name, verdict, "Why.", topics=[TopicReading("t", partitions)], lag=lag, **fields)


class Running(contextlib.ExitStack):
    def __init__(
        self, now=START, clusters=(None,), address="kafka:9092", kafka_id="a", port=9308, **settings
    ):
        super().__init__()
        self.now, self.kafka_id, self.throttle = now, kafka_id, []
        self.history = History(HistorySettings(**settings), port=port, clock=lambda: self.now)
        for name in clusters:
            self.recorder = self.history.cluster(name, address, lambda: {"topics": self.throttle})
        self.enter_context(self.history)
        self.history.flush()
        self.http = TestClient(Starlette(routes=routes(self.history)))

    def sample(self, *groups, after=2, errors=(), rewinds=None):
        sample = Sample(0, 0, cluster_id=self.kafka_id, rewinds=rewinds or {})
        with self.history._flushing:  # The thread must not see the new time before the sample.
            self.now += after
            self.recorder.add(Report(self.now, list(groups), list(errors)), sample)
        self.history.flush()

    def get(self, path, **query):
        response = self.http.get(f"/api/v1/{path}", params=query)
        assert response.status_code == 200, response.text
        return response.json()

    def lags(self, name="g", **query):
        """The distinct lags in the group's chart, in order."""
        found = self.get("history/group", group=name, **{"since": START, "points": 2000} | query)["lag"]
        return [lag for lag in dict.fromkeys(found) if lag is not None]

    def events(self, *fields, **query):
        """Oldest first."""
        return [
            tuple(event[name] for name in fields) for event in self.get("events", **query)["events"][::-1]
        ]

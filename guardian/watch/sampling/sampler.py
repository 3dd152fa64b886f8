"""Takes samples of a cluster. It only asks: it joins no group, commits nothing and creates nothing."""

import time
from collections.abc import Callable, Collection, Mapping

from guardian.kafka.admin.client import Admin
from guardian.kafka.settings import Settings, connection
from guardian.watch.sample import Sample
from guardian.watch.sampling.directory import Directory
from guardian.watch.sampling.groups import Groups, Positions
from guardian.watch.sampling.logs import Logs


def watching(kafka: Settings) -> Settings:
    """The user's properties that apply to the watcher's clients. Others could make it commit or join."""
    return connection(kafka) | {
        name: value
        for name, value in kafka.items()
        if name in ("client.id", "debug") or name.startswith("socket.")
    }


class Sampler:
    """For one thread. `timeout` bounds the wait for a broker, and the first sample's retries.

    Later samples retry for `retry_for` only, so that one missing partition does not make every reading late.
    """

    def __init__(self, kafka: Settings, *, timeout: float = 5.0, retry_for: float = 1.0) -> None:
        self.admin = Admin(watching(kafka), timeout)
        self.directory = Directory(self.admin)
        self._retry_for = retry_for
        self._kinds: dict[str, str] = {}
        self._share_positions: Positions = {}

    def begin(self) -> None:
        """Start the time for retries. Call it before each sample, and before the listing for that sample."""
        first = self.admin.retry_until is None
        self.admin.retry_until = time.monotonic() + (self.admin.timeout if first else self._retry_for)

    def sample(
        self,
        groups: Mapping[str, Collection[str] | None],
        *,
        keep: Callable[[str], bool] = lambda topic: True,
        empty: Collection[str] = (),
        survey: bool = False,
    ) -> Sample:
        """Sample each group on its named topics or, for None, on every topic of its own that passes `keep`.

        Groups in `empty` were just listed as having no members, which spares describing them.
        With `survey`, the topics that pass `keep` are sampled even if no group reads them.
        Raises GuardianError if the cluster does not answer at all.
        """
        sample = Sample(0, 0)
        logs, reader = Logs(self.admin, sample), Groups(self.admin, sample, groups, keep)
        logs.locate({topic for topics in groups.values() for topic in topics or ()})
        reader.describe(self._kinds | self.directory.kinds, empty)
        self._kinds = {name: group.kind for name, group in sample.groups.items() if group.kind}
        reader.read_commits()
        sample.at, sample.wall = time.monotonic(), time.time()
        if survey:
            logs.survey(keep)
        logs.locate({topic for group in sample.groups.values() for topic in group.commits})
        logs.read()
        self._share_positions = reader.read_share_groups(self._share_positions)
        self.directory.keep(reader.unanswered)
        return sample

    def close(self) -> None:
        self.admin.close()

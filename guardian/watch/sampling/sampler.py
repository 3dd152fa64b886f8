"""Takes samples of a cluster. It only reads: it joins no group, commits nothing and creates nothing."""

import time
from collections.abc import Callable, Collection

from guardian.clock import Clock
from guardian.kafka.admin.client import Admin
from guardian.kafka.settings import Settings, connection
from guardian.watch.sample import Problem, Sample
from guardian.watch.sampling.group_listing import GroupListing
from guardian.watch.sampling.groups import GroupSampler, SharePositions, Wanted
from guardian.watch.sampling.topics import TopicSampler


def watcher_settings(kafka: Settings) -> Settings:
    """The user's properties that apply to the watcher's clients. Others could make it commit or join."""
    own = [name for name in kafka if name in ("client.id", "debug") or name.startswith("socket.")]
    return connection(kafka) | {name: kafka[name] for name in own}


class Sampler:
    """For one thread. `timeout` bounds the wait for a broker, and the first sample's retries.

    Later samples retry for `retry_for` only, so that one missing partition does not make every reading late.
    """

    def __init__(
        self, kafka: Settings, *, timeout: float = 5.0, retry_for: float = 1.0, clock: Clock = time.monotonic
    ) -> None:
        self.admin = Admin(watcher_settings(kafka), timeout)
        self.listing = GroupListing(self.admin, clock)
        self._retry_for = retry_for
        self._kinds: dict[str, str] = {}
        self._share_positions: SharePositions = {}
        self._just_listed = False

    def list_groups(self, problems: list[Problem]) -> set[str]:
        """Refresh `listing` for the sample that follows, and return the empty groups.

        The two share one deadline for retries. Raises GuardianError if no broker lists any groups.
        """
        self._set_retry_deadline()
        self._just_listed = True
        return self.listing.refresh(problems)

    def sample(
        self,
        groups: Wanted,
        *,
        keep: Callable[[str], bool] = lambda topic: True,
        empty: Collection[str] = (),
        all_topics: bool = False,
    ) -> Sample:
        """Sample each group on its named topics or, for None, on every topic of its own that passes `keep`.

        Groups in `empty` were just listed as having no members, so they are not described.
        With `all_topics`, the topics that pass `keep` are sampled even if no group reads them.
        Raises GuardianError if the cluster does not answer at all.
        """
        if not self._just_listed:
            self._set_retry_deadline()
        self._just_listed = False
        sample = Sample(0, 0)
        topic_sampler = TopicSampler(self.admin, sample)
        group_sampler = GroupSampler(self.admin, sample, groups, keep)
        topic_sampler.locate({topic for topics in groups.values() for topic in topics or ()})
        group_sampler.describe(self._kinds | self.listing.kinds, empty)
        self._kinds = {name: group.kind for name, group in sample.groups.items() if group.kind}
        group_sampler.read_commits()
        sample.at, sample.wall = time.monotonic(), time.time()
        if all_topics:
            topic_sampler.locate_all(keep)
        topic_sampler.locate({topic for group in sample.groups.values() for topic in group.commits})
        topic_sampler.read_offsets()
        self._share_positions = group_sampler.read_share_groups(self._share_positions)
        self.listing.retain(group_sampler.unanswered)
        return sample

    def close(self) -> None:
        self.admin.close()

    def _set_retry_deadline(self) -> None:
        first = self.admin.retry_until is None
        self.admin.retry_until = time.monotonic() + (self.admin.timeout if first else self._retry_for)

"""Which groups a cluster has, and of what kind."""

import time
from collections.abc import Iterable

from kio.schema.errors import ErrorCode

from guardian.clock import Clock
from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.groups import list_groups
from guardian.watch.sample import Problem

# While its coordinator moves, a group may be missing from every broker's listing, with no error.
_KEPT_FOR = 30.0


class GroupListing:
    def __init__(self, admin: Admin, clock: Clock = time.monotonic) -> None:
        self.kinds: dict[str, str] = {}  # By group. It includes those that were listed within _KEPT_FOR.
        self._admin = admin
        self._clock = clock
        self._seen_at: dict[str, float] = {}
        self._may_describe_offsets_topic = True

    def refresh(self, problems: list[Problem]) -> set[str]:
        """List the groups, and return the empty ones. Raises GuardianError if no broker lists any."""
        groups, errors = list_groups(self._admin)
        groups.pop("", None)  # Very old clients could commit under no name, which Kafka now refuses.
        causes = {f"a broker did not list its own: {error}" for error in errors}
        if self._coordinator_is_missing():
            causes.add("a partition of __consumer_offsets has no leader")
        problems += [Problem(f"some groups may be missing, since {cause}") for cause in causes]

        now = self._clock()
        recent = {name: at for name, at in self._seen_at.items() if causes or now - at < _KEPT_FOR}
        self._seen_at = recent | dict.fromkeys(groups, now)
        self.kinds = {
            name: groups[name].kind if name in groups else self.kinds[name] for name in self._seen_at
        }
        return {name for name, group in groups.items() if group.empty}

    def retain(self, unanswered: Iterable[str]) -> None:
        """Keep these groups although no broker lists them, since they may still exist."""
        self._seen_at |= dict.fromkeys(self._seen_at.keys() & unanswered, self._clock())

    def _coordinator_is_missing(self) -> bool:
        if not self._may_describe_offsets_topic:  # Do not ask again, since brokers log each denial.
            return False
        (topic,) = self._admin.metadata(["__consumer_offsets"]).topics
        self._may_describe_offsets_topic = topic.error_code is not ErrorCode.topic_authorization_failed
        return any(partition.leader_id < 0 for partition in topic.partitions)

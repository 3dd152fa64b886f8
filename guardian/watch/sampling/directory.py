"""Which groups a cluster has, and of what kind."""

import time
from collections.abc import Iterable

from kio.schema.errors import ErrorCode

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.groups import list_groups
from guardian.watch.sample import Problem

# While its coordinator moves, a group may be in no broker's listing, and with no error.
_KEPT_FOR = 30.0


class Directory:
    def __init__(self, admin: Admin) -> None:
        self.kinds: dict[str, str] = {}  # By group, with those that were listed until a moment ago.
        self._admin = admin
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

        now = time.monotonic()
        recent = {name: at for name, at in self._seen_at.items() if causes or now - at < _KEPT_FOR}
        self._seen_at = recent | dict.fromkeys(groups, now)
        self.kinds = {
            name: groups[name].kind if name in groups else self.kinds[name] for name in self._seen_at
        }
        return {name for name, group in groups.items() if group.empty}

    def keep(self, unanswered: Iterable[str]) -> None:
        """These may still exist, though no broker lists them."""
        self._seen_at |= dict.fromkeys(self._seen_at.keys() & unanswered, time.monotonic())

    def _coordinator_is_missing(self) -> bool:
        if not self._may_describe_offsets_topic:  # Brokers log each denial.
            return False
        (topic,) = self._admin.metadata(["__consumer_offsets"]).topics
        self._may_describe_offsets_topic = topic.error_code is not ErrorCode.topic_authorization_failed
        return any(partition.leader_id < 0 for partition in topic.partitions)

"""Which groups a cluster has, and of what kind."""

import time

from guardian.kafka.admin.client import Admin
from guardian.kafka.admin.groups import list_groups
from guardian.watch.sample import Problem

# While its coordinator moves, a group may be in no broker's listing, and with no error.
_KEPT_FOR = 30.0


class Directory:
    def __init__(self, admin: Admin) -> None:
        self.kinds: dict[str, str] = {}  # By group, with those that were listed until a moment ago.
        self._admin = admin
        self._listed_at: dict[str, float] = {}

    def refresh(self, problems: list[Problem]) -> set[str]:
        """List the groups, and return the empty ones. Raises GuardianError if no broker lists any."""
        groups, errors = list_groups(self._admin)
        groups.pop("", None)  # Very old clients could commit under no name, which Kafka now refuses.
        now = time.monotonic()
        recent = {name: at for name, at in self._listed_at.items() if errors or now - at < _KEPT_FOR}
        self._listed_at = recent | dict.fromkeys(groups, now)
        self.kinds = {
            name: groups[name].kind if name in groups else self.kinds[name] for name in self._listed_at
        }
        for why in set(map(str, errors)):
            problems.append(
                Problem(f"some groups may be missing, since a broker did not list its own: {why}")
            )
        return {name for name, group in groups.items() if group.empty}

"""Which groups a cluster has, and of what kind."""

import math
import time
import warnings

from confluent_kafka import ConsumerGroupState, KafkaException

from guardian.errors import GuardianError
from guardian.watch.refusals import reason
from guardian.watch.sample import GroupSample, Problem
from guardian.watch.sampler import Sampler

_OTHER_KINDS_EVERY = 60.0

# Its replacement leaves out the very groups that it is called for here.
warnings.filterwarnings("ignore", r"list_groups\(\) is deprecated", module=__name__)


class Directory:
    def __init__(self, sampler: Sampler) -> None:
        self._sampler = sampler
        self._consumers: dict[str, GroupSample | None] = {}
        self._others: dict[str, GroupSample] = {}
        self._others_at = -math.inf

    def consumer_groups(self, problems: list[Problem]) -> dict[str, GroupSample | None]:
        """Each group once, with its description where the listing already gives all of it."""
        try:
            listing = self._sampler.admin.list_consumer_groups(request_timeout=self._sampler.timeout).result()
        except KafkaException as error:
            raise GuardianError(f"cannot list the groups: {reason(error)}") from None
        # While a broker does not answer, the groups that were there before are still asked after.
        groups: dict[str, GroupSample | None] = dict.fromkeys(self._consumers) if listing.errors else {}
        for entry in listing.valid:
            # A group is listed twice while it moves between brokers, and then either state may be old.
            empty = entry.state is ConsumerGroupState.EMPTY and entry.group_id not in groups
            kind = entry.type.name.lower().replace("unknown", "classic")
            groups[entry.group_id] = GroupSample(members=[], state="empty", kind=kind) if empty else None
        groups.pop("", None)  # Very old clients could commit under no name; this client cannot ask for it.
        for why in {reason(error) for error in listing.errors}:
            problems.append(
                Problem(f"some groups may be missing, since a broker did not list its own: {why}")
            )
        self._consumers = groups
        return groups

    def other_groups(self) -> dict[str, GroupSample]:
        """The groups that the listing above leaves out: Connect, Streams and share groups.

        Only the client's old listing shows them, and that describes every group, so it is asked seldom.
        """
        if time.monotonic() - self._others_at > _OTHER_KINDS_EVERY:
            self._others_at = time.monotonic()
            try:
                listed = self._sampler.admin.list_groups(timeout=self._sampler.timeout)
            except KafkaException:
                return self._others  # The other listing reports the broker that does not answer.
            self._others = {
                str(group.id): GroupSample(kind=group.protocol_type or "streams or share")
                for group in listed
                if group.id and group.id not in self._consumers and group.protocol_type != "consumer"
            }
        return {name: group for name, group in self._others.items() if name not in self._consumers}

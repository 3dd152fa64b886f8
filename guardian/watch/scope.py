"""Which groups and topics are watched, and how old their records may get."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches

from guardian.patterns import is_pattern, matches, matches_any
from guardian.watch.sample import Problem
from guardian.wire.signals import is_signal_group

Names = Sequence[str]  # Of groups or topics. Each may be a pattern.


def all_literal(patterns: Names) -> bool:
    """Whether the patterns name what they select, so that nothing needs listing."""
    return bool(patterns) and not any(map(is_pattern, patterns))


@dataclass(frozen=True)
class Scope:
    """An exclusion wins over `groups` and `topics`, and a protect rule wins over an exclusion."""

    groups: Names = ()  # Empty means all.
    topics: Names = ()
    max_age: Mapping[str, float] = field(default_factory=dict)  # By group name or pattern.
    protected: Sequence[tuple[str, str, float]] = ()  # Group, topic and max_age of each protect rule.
    excluded_groups: Names = ()
    excluded_topics: Names = ()

    def has_group(self, group: str) -> bool:
        return (not self.groups or matches_any(group, self.groups)) and not self.excludes_group(group)

    def has_topic(self, topic: str) -> bool:
        return (not self.topics or matches_any(topic, self.topics)) and not self.excludes_topic(topic)

    def excludes_group(self, group: str) -> bool:
        protected = (pattern for pattern, _, _ in self.protected)
        return matches_any(group, self.excluded_groups) and not matches_any(group, protected)

    def excludes_topic(self, topic: str) -> bool:
        protected = (pattern for _, pattern, _ in self.protected)
        return matches_any(topic, self.excluded_topics) and not matches_any(topic, protected)

    @property
    def named(self) -> set[str]:
        """The groups that were asked for by name, and so are expected to exist."""
        names = [*self.groups, *(group for group, _, _ in self.protected)]
        return {name for name in names if not is_pattern(name) and not self.excludes_group(name)}

    @property
    def named_topics(self) -> list[str] | None:
        """Every topic that is watched, if all were asked for by name. None if they must be listed."""
        return list(filter(self.has_topic, dict.fromkeys(self.topics))) if all_literal(self.topics) else None

    def is_priority(self, group: str) -> bool:
        """Whether the group is named or protected, so that its age is read before the others'."""
        return group in self.groups or any(matches(group, pattern) for pattern, _, _ in self.protected)

    def limit(self, group: str, topic: str) -> float | None:
        """The most specific max_age: a protect rule, the group's name, or else the longest pattern."""
        rules = (age for g, t, age in self.protected if matches(group, g) and matches(topic, t))
        if exact := next(rules, self.max_age.get(group)):
            return exact
        patterns = [pattern for pattern in self.max_age if matches(group, pattern)]
        return self.max_age[max(patterns, key=len)] if patterns else None


def not_found(group: str, known: Iterable[str], prefix: str = "there is") -> Problem:
    """Report a group that does not exist, with the nearest names that do."""
    folded = {name.casefold(): name for name in known if name != group and not is_signal_group(name)}
    near = get_close_matches(group.casefold(), folded, n=3)
    near += [name for name in sorted(folded) if group.casefold() in name and name not in near]
    hint = f"; did you mean {' or '.join(folded[name] for name in near[:3])}?" if near else ""
    return Problem(f"{prefix} no group {group}{hint}", group=group)

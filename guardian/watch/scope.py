"""Which groups and topics are watched, and how old their records may get."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase

from guardian.watch.sample import Problem


def is_pattern(name: str) -> bool:
    return any(mark in name for mark in "*?[")


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def literal(patterns: Sequence[str]) -> bool:
    """Whether the patterns name what they select, so that nothing needs listing."""
    return bool(patterns) and not any(map(is_pattern, patterns))


@dataclass(frozen=True)
class Scope:
    groups: Sequence[str] = ()  # Names or patterns; none means all.
    topics: Sequence[str] = ()
    max_age: Mapping[str, float] = field(default_factory=dict)  # By group name or pattern.
    protected: Sequence[tuple[str, str, float]] = ()  # Group, topic and max_age of each protect rule.

    def has_group(self, group: str) -> bool:
        return not self.groups or any(matches(group, pattern) for pattern in self.groups)

    def has_topic(self, topic: str) -> bool:
        return not self.topics or any(matches(topic, pattern) for pattern in self.topics)

    @property
    def named(self) -> set[str]:
        """The groups that were asked for by name, and so are expected to exist."""
        names = [*self.groups, *(group for group, _, _ in self.protected)]
        return {name for name in names if not is_pattern(name)}

    def favours(self, group: str) -> bool:
        return group in self.groups or any(matches(group, pattern) for pattern, _, _ in self.protected)

    def limit(self, group: str, topic: str) -> float | None:
        """The most specific max_age: a protect rule, the group's name, or else the longest pattern."""
        rules = (age for g, t, age in self.protected if matches(group, g) and matches(topic, t))
        if exact := next(rules, self.max_age.get(group)):
            return exact
        patterns = [pattern for pattern in self.max_age if matches(group, pattern)]
        return self.max_age[max(patterns, key=len)] if patterns else None


def not_found(group: str, known: Iterable[str], lead: str = "there is") -> Problem:
    """Report a group that does not exist, with the nearest names that do."""
    folded = {name.casefold(): name for name in known if name != group}
    near = get_close_matches(group.casefold(), folded, n=3)
    near += [name for name in sorted(folded) if group.casefold() in name and name not in near]
    hint = f"; did you mean {' or '.join(folded[name] for name in near[:3])}?" if near else ""
    return Problem(f"{lead} no group {group}{hint}", group=group)

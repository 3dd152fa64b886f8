"""The topics and groups that each role uses, and the rights that it needs on them."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from guardian.consume.failures.dead_letters import replay_group
from guardian.consume.group.transactional_producer import id_prefix
from guardian.consume.handler import Topic
from guardian.patterns import is_pattern, matches
from guardian.service.config import ClusterConfig
from guardian.wire import dead_letter
from guardian.wire.signals import NOTICES_CONFIG, TOPIC_CONFIGS, SignalTopics, is_signal_topic

Kind = Literal["topic", "group", "transactional-id"]
Right = Literal["Describe", "Read", "Write", "DescribeConfigs"]
Visible = Mapping[Kind, Sequence[str]]  # What the cluster lists, which is only what may be described.


@dataclass(frozen=True)
class Need:
    kind: Kind
    name: str
    right: Right
    purpose: str
    optional: bool = False  # The role works without it, but does less.
    matches: Sequence[str] | None = None  # For a pattern, the visible names that it stands for.
    config: Mapping[str, str] | None = None  # For one of Guardian's own topics, its settings.
    creates: bool = False  # This role creates that topic, if it is authorized to.
    serves: Sequence[str] = ()  # The topics or patterns that it must be as durable as.
    other_name: str | None = None  # The one that it gets if its name collides with another topic's.

    @property
    def names(self) -> Sequence[str]:
        return [self.name] if self.matches is None else self.matches

    @property
    def prefix(self) -> str | None:
        """For a pattern that an ACL can express, what comes before its `*`."""
        if self.kind == "transactional-id":
            return self.name[:-1]
        return self.name[:-1] if self.matches is not None and re.fullmatch(r"[^*?\[]*\*", self.name) else None

    @property
    def probe_name(self) -> str | None:
        """If nothing visible matches, a made-up name that does. Describing it shows if an ACL covers the pattern."""
        return f"{self.prefix}guardian-doctor" if self.matches == [] and self.prefix is not None else None


def watcher(config: ClusterConfig, visible: Visible, notices: str | None = None) -> Iterator[Need]:
    """`notices` is the name under which it sends notices, if it does."""
    rules, scope = config.protect, config.scope
    groups = list(filter(scope.has_group, visible["group"]))
    topics = list(filter(scope.has_topic, _user_topics(visible)))
    for group in _scope(config.groups, [rule.group for rule in rules], scope.excludes_group):
        yield Need("group", group, "Describe", "offsets", matches=_matching(group, groups))
    for topic in _scope(config.topics, [rule.topic for rule in rules], scope.excludes_topic):
        names = _matching(topic, topics)
        yield Need("topic", topic, "Describe", "lag", matches=names)
        yield Need("topic", topic, "Read", "exact ages", optional=True, matches=names)
        yield Need("topic", topic, "DescribeConfigs", "retention forecasts", optional=True, matches=names)
    signals = SignalTopics.with_prefix(config.signal_prefix)
    if rules:
        yield from _signals(signals, ("Write", "Read", "Read"), [rule.topic for rule in rules], creates=True)
        yield Need("group", signals.election_group(config.name), "Read", "electing a publisher")
    if notices:
        need = Need("topic", signals.notices, "Read", "silences", config=NOTICES_CONFIG, creates=True)
        yield from (need, replace(need, right="Write", purpose="sending each notice once"))
        yield Need("group", signals.notices_group(notices), "Read", "electing a sender of notices")
    elif signals.notices in visible["topic"]:
        yield Need("topic", signals.notices, "Read", "silences", optional=True)


def consumer(
    group: str, topics: Sequence[Topic], visible: Visible, *, exactly_once: bool = False
) -> Iterator[Need]:
    yield Need("group", group, "Read", "joining and committing")
    if exactly_once:
        yield Need("transactional-id", f"{id_prefix(group)}*", "Write", "exactly_once")
    for topic in topics:
        shown = topic if isinstance(topic, str) else f"/{topic.pattern}/"
        source = Need("topic", shown, "Read", "consuming", matches=_matching(topic, _user_topics(visible)))
        yield source
        for name in source.names:
            names = dead_letter.topic_names(name, group)
            dlq = next((each for each in names if each in visible["topic"]), names[0])
            need = Need("topic", dlq, "Write", "dead letters", config=dead_letter.TOPIC_CONFIG, creates=True)
            yield replace(need, serves=[name], other_name=names[-1])


def producer(topics: Sequence[str], signals: SignalTopics, visible: Visible) -> Iterator[Need]:
    for topic in topics:
        yield Need("topic", topic, "Write", "producing", matches=_matching(topic, _user_topics(visible)))
    yield from _signals(signals, ("Read", "Write", None), topics)


def operator(groups: Sequence[str], signals: SignalTopics, visible: Visible) -> Iterator[Need]:
    yield from _signals(signals, ("Read", "Read", "Write"))
    if signals.notices in visible["topic"]:
        need = Need("topic", signals.notices, "Read", "listing silences", optional=True)
        yield from (need, replace(need, right="Write", purpose="setting silences"))
    for group in groups:
        dlqs = sorted(dead_letter.find_topics(visible["topic"], group))
        for topic in dlqs:
            yield Need("topic", topic, "Read", "reading dead letters")
            yield Need("topic", topic, "Write", "replayed records that fail again")
        if not dlqs:
            yield Need("topic", f"*.{group}{dead_letter.SUFFIX}", "Read", "reading dead letters", matches=[])
        yield Need("group", replay_group(group), "Read", "the progress of replays")


def _signals(
    signals: SignalTopics,
    rights: Sequence[Right | None],
    serves: Sequence[str] = (),
    *,
    creates: bool = False,
) -> Iterator[Need]:
    for purpose, name, config, right in zip(signals._fields, signals, TOPIC_CONFIGS, rights, strict=True):
        if right:
            yield Need(
                "topic",
                name,
                right,
                f"the throttle's {purpose}",
                config=config,
                creates=creates,
                serves=serves,
            )


def _scope(watched: Sequence[str], protected: Sequence[str], excluded: Callable[[str], bool]) -> list[str]:
    names = dict.fromkeys([*(watched or ["*"]), *protected])
    return [name for name in names if is_pattern(name) or not excluded(name)]


def _matching(name: Topic, names: Sequence[str]) -> list[str] | None:
    if not isinstance(name, str):
        return list(filter(name.fullmatch, names))
    return [each for each in names if matches(each, name)] if is_pattern(name) else None


def _user_topics(visible: Visible) -> list[str]:
    """Leave out internal, dead-letter and signal topics."""
    external = (topic for topic in visible["topic"] if not topic.startswith("_"))
    return [topic for topic in external if not (topic.endswith(dead_letter.SUFFIX) or is_signal_topic(topic))]

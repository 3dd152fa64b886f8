"""The watcher's configuration file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)
from pydantic_core import ErrorDetails

from guardian.control.rules import Rule
from guardian.durations import seconds
from guardian.errors import ConfigError
from guardian.history.settings import HistorySettings
from guardian.listen import address
from guardian.notify.settings import Notify, Silenced
from guardian.patterns import matches, matches_any
from guardian.service.access import Tls
from guardian.service.config_errors import explain, first_mistake
from guardian.service.yaml_file import YamlFile
from guardian.watch.scope import Scope
from guardian.watch.watcher import AGE_BUDGET, WINDOW

MAX_CLUSTERS = 50

Seconds = Annotated[float, BeforeValidator(lambda value: seconds(value, ""))]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


class Exclude(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    groups: Names = []
    topics: Names = []

    def overlaps(self, rule: Rule) -> bool:
        """Whether the rule protects something excluded. An overlap of two patterns may be missed."""
        pairs = [(rule.group, name) for name in self.groups] + [(rule.topic, name) for name in self.topics]
        return any(matches(one, other) or matches(other, one) for one, other in pairs)


@dataclass(frozen=True)
class _Scope(Scope):
    batch: Sequence[str] = ()

    def limit(self, group: str, topic: str) -> float | None:
        """The max_age of every group is not meant for a batch job."""
        if "*" in self.max_age and matches_any(group, self.batch):
            own = {pattern: age for pattern, age in self.max_age.items() if pattern != "*"}
            return Scope(max_age=own, protected=self.protected).limit(group, topic)
        return super().limit(group, topic)


class ClusterConfig(BaseModel):
    """The keys that can differ between clusters."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kafka: dict[str, Any] = Field(default={}, repr=False)
    groups: Names = []
    topics: Names = []
    exclude: Exclude = Exclude()
    max_age: dict[Name, Annotated[Seconds, Field(gt=0)]] = {}
    interval: Annotated[Seconds, Field(ge=0.1, le=600)] = 2.0
    window: Annotated[Seconds, Field(ge=1, le=3600)] = WINDOW
    age_budget: Annotated[Seconds, Field(le=30)] = AGE_BUDGET
    partition_metrics: bool = True
    protect: list[Rule] = []
    name: str = "guardian"
    signal_prefix: str | None = None
    batch: Names = []
    silence: list[Silenced] = []

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, value: object) -> object:
        """A key with no value, as when its entries are commented out, counts as absent."""
        if not isinstance(value, dict):
            return value
        return {key: each for key, each in value.items() if each is not None or key not in cls.model_fields}

    @field_validator("max_age", mode="before")
    @classmethod
    def _for_every_group(cls, value: object) -> object:
        return {"*": value} if isinstance(value, str | int | float) else value

    @field_validator("exclude", mode="before")
    @classmethod
    def _list_means_groups(cls, value: object) -> object:
        if isinstance(value, dict):
            return {key: [] if names is None else names for key, names in value.items()}
        return value if isinstance(value, Exclude) else {"groups": value}

    @field_validator("kafka")
    @classmethod
    def _require_flat(cls, properties: dict[str, Any]) -> dict[str, Any]:
        """A nested `security: {protocol: SSL}` would otherwise be ignored, and the connection unencrypted."""
        for name, value in properties.items():
            if isinstance(value, dict):
                example = "`sasl.username: alice`"
                raise ValueError(f"{name} is nested; write each property's full name, as in {example}")
            if value is None:
                raise ValueError(f"{name} has no value")
            if isinstance(value, list) and name != "bootstrap.servers":
                raise ValueError(f"{name} is a list; write its values with commas between them")
        return properties

    def name_in(self, cluster: str | None) -> str:
        """What the replicas that send one cluster's notices call themselves. Two clusters may share brokers."""
        return f"{self.name}.{cluster}" if cluster else self.name

    @property
    def scope(self) -> Scope:
        """Protected groups and topics are always watched, whatever `groups`, `topics` and `exclude` say."""
        return _Scope(
            groups=self.groups and [*self.groups, *(rule.group for rule in self.protect)],
            topics=self.topics and [*self.topics, *(rule.topic for rule in self.protect)],
            max_age=self.max_age,
            protected=[(rule.group, rule.topic, rule.max_age) for rule in self.protect],
            excluded_groups=self.exclude.groups,
            excluded_topics=self.exclude.topics,
            batch=self.batch,
        )


class Config(ClusterConfig):
    """The whole file. With `clusters`, the keys of `ClusterConfig` at the top are each cluster's defaults."""

    listen: str = "127.0.0.1:9308"
    password: str | None = Field(default=None, repr=False)
    tls: Tls | None = None
    history: HistorySettings = HistorySettings()
    notify: Notify | None = None
    clusters: Annotated[dict[str, ClusterConfig], Field(max_length=MAX_CLUSTERS)] = {}

    @field_validator("clusters")
    @classmethod
    def _check_clusters(
        cls, clusters: dict[str, ClusterConfig], info: ValidationInfo
    ) -> dict[str, ClusterConfig]:
        for name, cluster in clusters.items():
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,62}", name):
                raise ValueError(
                    f"{name!r} cannot name a cluster; use up to 63 letters, digits, dots, dashes and underscores"
                )
            if not {"bootstrap.servers", "metadata.broker.list"} & cluster.kafka.keys():
                raise ValueError(f"{name} needs `bootstrap.servers` under its `kafka:`")
        for key in "kafka", "protect":
            if clusters and info.data.get(key):
                raise ValueError(f"move `{key}:` from the top into the cluster that it is for")
        return clusters

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, value: str) -> str:
        address(value)
        return value

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        try:
            return cls.model_validate(dict(settings))
        except ValidationError as error:
            raise _InvalidSetting(first_mistake(error)) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        document = YamlFile(path)
        if not isinstance(settings := document.value or {}, dict):
            raise document.error("expected keys such as `kafka:` and `protect:` at the top")
        if settings.get("password", "") is None:  # As in `password: #secret`. It must not open the server.
            raise document.error("password has no value; quote one that starts with #", ["password"])
        try:
            return cls.parse(settings)
        except _InvalidSetting as error:
            raise document.error(str(error), error.keys) from None

    def excluding(self, groups: Sequence[str], topics: Sequence[str]) -> Self:
        """A copy that also excludes these groups and topics."""
        exclude = Exclude(groups=[*self.exclude.groups, *groups], topics=[*self.exclude.topics, *topics])
        return self.model_copy(update={"exclude": exclude})

    def by_cluster(self) -> dict[str | None, ClusterConfig]:
        """Each cluster's settings in full. Without `clusters`, there is one, named None."""
        return {name: self._with_defaults(own) for name, own in self.clusters.items()} or {None: self}

    def _with_defaults(self, own: ClusterConfig) -> ClusterConfig:
        """A cluster's own key replaces the one at the top, except for those that only ever add."""
        defaults = {
            key: getattr(self, key) for key in ClusterConfig.model_fields.keys() - own.model_fields_set
        }
        added = {
            "exclude": self.excluding(own.exclude.groups, own.exclude.topics).exclude,
            "max_age": self.max_age | own.max_age,
            "batch": self.batch + own.batch,
            "silence": self.silence + own.silence,
        }
        return own.model_copy(update=defaults | added)


_SECTIONS: dict[str, type[BaseModel]] = {
    "clusters": ClusterConfig,
    "exclude": Exclude,
    "history": HistorySettings,
    "notify": Notify,
    "protect": Rule,
    "silence": Silenced,
    "tls": Tls,
}


class _InvalidSetting(ConfigError):
    def __init__(self, detail: ErrorDetails) -> None:
        super().__init__(explain(detail, Config, _SECTIONS))
        self.keys = detail["loc"]

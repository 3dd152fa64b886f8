"""The watcher's configuration file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from guardian.control.rules import Rule
from guardian.durations import seconds
from guardian.errors import ConfigError
from guardian.listen import address
from guardian.patterns import matches
from guardian.service.config_errors import explain
from guardian.service.yaml_file import YamlFile
from guardian.watch.scope import Scope
from guardian.watch.watcher import AGE_BUDGET, WINDOW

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


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kafka: dict[str, Any] = Field(default={}, repr=False)
    listen: str = "127.0.0.1:9308"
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

    @field_validator("listen")
    @classmethod
    def _check_listen(cls, value: str) -> str:
        address(value)
        return value

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        try:  # A key with no value, as when its entries are commented out, counts as absent.
            empty = {key for key, value in settings.items() if value is None and key in cls.model_fields}
            return cls.model_validate({key: value for key, value in settings.items() if key not in empty})
        except ValidationError as error:
            # A misspelt key also shows as a missing one, which is the less useful of the two.
            first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
            raise _InvalidSetting(first) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        document = YamlFile(path)
        if not isinstance(settings := document.value or {}, dict):
            raise document.error("expected keys such as `kafka:` and `protect:` at the top")
        try:
            return cls.parse(settings)
        except _InvalidSetting as error:
            raise document.error(str(error), error.keys) from None

    def excluding(self, groups: Sequence[str], topics: Sequence[str]) -> Self:
        """A copy that also excludes these groups and topics."""
        exclude = Exclude(groups=[*self.exclude.groups, *groups], topics=[*self.exclude.topics, *topics])
        return self.model_copy(update={"exclude": exclude})

    @property
    def scope(self) -> Scope:
        """Protected groups and topics are always watched, whatever `groups`, `topics` and `exclude` say."""
        return Scope(
            groups=self.groups and [*self.groups, *(rule.group for rule in self.protect)],
            topics=self.topics and [*self.topics, *(rule.topic for rule in self.protect)],
            max_age=self.max_age,
            protected=[(rule.group, rule.topic, rule.max_age) for rule in self.protect],
            excluded_groups=self.exclude.groups,
            excluded_topics=self.exclude.topics,
        )


class _InvalidSetting(ConfigError):
    def __init__(self, detail: ErrorDetails) -> None:
        super().__init__(explain(detail, Config, {"exclude": Exclude, "protect": Rule}))
        self.keys = detail["loc"]

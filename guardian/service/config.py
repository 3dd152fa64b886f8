"""The watcher's configuration file."""

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from guardian.control.rules import Rule
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.listen import address
from guardian.patterns import matches
from guardian.service.yaml_file import YamlFile
from guardian.watch.scope import Scope
from guardian.watch.watcher import AGE_BUDGET, WINDOW


def _seconds(value: Duration) -> float:
    return seconds(value, "")


def _several(value: object) -> object:
    return [value] if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_seconds)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_several)]


class Exclude(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    groups: Names = []
    topics: Names = []

    def overlaps(self, rule: Rule) -> bool:
        """Whether the rule plainly protects something that is excluded. Two patterns may overlap unnoticed."""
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
    def _groups_unless_said(cls, value: object) -> object:
        if isinstance(value, dict):
            return {key: [] if names is None else names for key, names in value.items()}
        return value if isinstance(value, Exclude) else {"groups": value}

    @field_validator("kafka")
    @classmethod
    def _flat(cls, properties: dict[str, Any]) -> dict[str, Any]:
        """A nested `security: {protocol: SSL}` would otherwise be passed over, leaving plain text."""
        for name, value in properties.items():
            if isinstance(value, dict):
                raise ValueError(f"{name} is nested; write each property whole, as in `sasl.username: alice`")
            if value is None:
                raise ValueError(f"{name} has no value")
            if isinstance(value, list) and name != "bootstrap.servers":
                raise ValueError(f"{name} is a list; write its values with commas between them")
        return properties

    @field_validator("listen")
    @classmethod
    def _listen(cls, value: str) -> str:
        address(value)
        return value

    @classmethod
    def parse(cls, settings: Mapping[str, Any]) -> Self:
        try:  # A key with nothing under it, as when its entries are commented out, is as good as absent.
            empty = {key for key, value in settings.items() if value is None and key in cls.model_fields}
            return cls.model_validate({key: value for key, value in settings.items() if key not in empty})
        except ValidationError as error:
            # A misspelt key also shows as a missing one, which is the less useful of the two.
            faults = sorted(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise _Invalid(faults[0]) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        document = YamlFile(path)
        if not isinstance(settings := document.value or {}, dict):
            raise document.error("expected keys such as `kafka:` and `protect:` at the top")
        try:
            return cls.parse(settings)
        except _Invalid as error:
            raise document.error(str(error), error.keys) from None

    def excluding(self, groups: Sequence[str], topics: Sequence[str]) -> Self:
        """A copy that leaves these out too."""
        exclude = Exclude(groups=[*self.exclude.groups, *groups], topics=[*self.exclude.topics, *topics])
        return self.model_copy(update={"exclude": exclude})

    @property
    def scope(self) -> Scope:
        """What is protected is watched too, whatever `groups`, `topics` and `exclude` leave out."""
        return Scope(
            groups=self.groups and [*self.groups, *(rule.group for rule in self.protect)],
            topics=self.topics and [*self.topics, *(rule.topic for rule in self.protect)],
            max_age=self.max_age,
            protected=[(rule.group, rule.topic, rule.max_age) for rule in self.protect],
            excluded_groups=self.exclude.groups,
            excluded_topics=self.exclude.topics,
        )


class _Invalid(ConfigError):
    def __init__(self, fault: ErrorDetails) -> None:
        super().__init__(_explain(fault))
        self.keys = fault["loc"]


def _explain(fault: ErrorDetails) -> str:
    *within, key = fault["loc"] or ("",)
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    if fault["type"] == "extra_forbidden":
        model = Config if not within else Exclude if within[0] == "exclude" else Rule
        keys = list(model.model_fields)
        if near := get_close_matches(str(key).lower(), keys, n=1):
            return f"unknown key {place}; did you mean {near[0]}?"
        if "." in str(key):
            return f"unknown key {place}; Kafka's properties go under `kafka:`"
        return f"unknown key {place}; the keys are {', '.join(keys)}"
    if fault["type"] == "missing":
        return f"{place} is missing"
    message = fault["msg"].removeprefix("Value error, ").removeprefix(f"{key}: ").removeprefix(": ")
    return f"{place}: {message.replace('Input should', 'it should').replace(' or instance of Rule', '')}"

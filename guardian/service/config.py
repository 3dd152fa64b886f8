"""The watcher's configuration file."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import ErrorDetails

from guardian.control.rules import Rule
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.kafka.files import read_text
from guardian.listen import address
from guardian.watch.scope import Scope
from guardian.watch.watcher import AGE_BUDGET, WINDOW


def _seconds(value: Duration) -> float:
    return seconds(value, "")


def _several(value: object) -> object:
    return [value] if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_seconds)]
Name = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Name], BeforeValidator(_several)]


class Config(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    kafka: dict[str, Any] = Field(default={}, repr=False)
    listen: str = "127.0.0.1:9308"
    groups: Names = []
    topics: Names = []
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
            raise ConfigError(_explain(faults[0])) from None

    @classmethod
    def load(cls, path: str | Path) -> Self:
        text = read_text(path)
        try:
            settings = yaml.load(text, _Loader) or {}
        except yaml.MarkedYAMLError as error:
            # Only the place and the fault: the parser's own message quotes the line, which may hold a secret.
            line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
            fault = (error.problem or "").partition(" '")[0].partition(", but")[0]
            fault = fault.replace("found character", "a character here cannot start a key or value")
            hint = (
                "; quote a value that starts with *" if "alias" in f"{error.context} {error.problem}" else ""
            )
            hint = "; indent with spaces, not tabs" if "'\\t'" in (error.problem or "") else hint
            raise ConfigError(f"{path}{line}: this is not valid YAML: {fault}{hint}") from None
        except (yaml.YAMLError, RecursionError):
            raise ConfigError(f"{path}: this is not YAML text") from None
        try:
            if not isinstance(settings, dict):
                raise ConfigError("expected keys such as `kafka:` and `protect:` at the top")
            return cls.parse(settings)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    @property
    def scope(self) -> Scope:
        """What is protected is watched too, whatever `groups` and `topics` leave out."""
        return Scope(
            groups=self.groups and [*self.groups, *(rule.group for rule in self.protect)],
            topics=self.topics and [*self.topics, *(rule.topic for rule in self.protect)],
            max_age=self.max_age,
            protected=[(rule.group, rule.topic, rule.max_age) for rule in self.protect],
        )


class _Loader(yaml.SafeLoader):
    """Keeps values as typed: YAML would turn the group `no` into False and the password 0123 into 83."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise yaml.MarkedYAMLError(
                        problem=f"{key.value} is given twice", problem_mark=key.start_mark
                    )
                seen.add(key.value)
        return super().construct_mapping(node, deep)


for _kind in "bool", "int", "float", "timestamp":
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def _explain(fault: ErrorDetails) -> str:
    *within, key = fault["loc"]
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"])[1:]
    if fault["type"] == "extra_forbidden":
        keys = list(Rule.model_fields if within else Config.model_fields)
        if near := get_close_matches(str(key).lower(), keys, n=1):
            return f"unknown key {place}; did you mean {near[0]}?"
        if "." in str(key):
            return f"unknown key {place}; Kafka's properties go under `kafka:`"
        return f"unknown key {place}; the keys are {', '.join(keys)}"
    if fault["type"] == "missing":
        return f"{place} is missing"
    message = fault["msg"].removeprefix("Value error, ").removeprefix(f"{key}: ").removeprefix(": ")
    return f"{place}: {message.replace('Input should', 'it should').replace(' or instance of Rule', '')}"

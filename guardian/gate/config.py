"""The gate's configuration file."""

import re
from collections.abc import Mapping
from http import HTTPMethod
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from guardian.produce.web.routes import route_pattern
from guardian.service.config import Config as WatcherConfig
from guardian.service.config_errors import explain, first_mistake
from guardian.service.yaml_file import YamlFile
from guardian.wire.signals import Priority, SignalTopics

MAX_ENTRIES = 1000
MAX_RECORDS = 1_000_000
TOPIC_NAME = re.compile(r"[A-Za-z0-9._-]{1,249}")


def _topic_name(name: str) -> str:
    if not TOPIC_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not the name of a topic; write several as [a, b]")
    return name


Topic = Annotated[str, AfterValidator(_topic_name)]
Topics = Annotated[list[Topic], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Records = Annotated[int, Field(ge=1, le=MAX_RECORDS)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class RouteRule(_Settings):
    """Each request that fits `match` writes `records` records to each of `topics`."""

    match: str
    topics: Topics
    priority: Priority = "normal"
    records: Records = 1

    @field_validator("match")
    @classmethod
    def _can_match(cls, text: str) -> str:
        if not route_pattern(text) or re.search(r"[%;#\\]|//|/:|/\.\.?(/|\s*$)", text):
            raise ValueError(f"cannot use {text!r}; write one like POST /orders/{{id}} or '* /hooks/*'")
        method, path = text.split()
        if method != "*" and method.upper() not in HTTPMethod.__members__:
            raise ValueError(f"{method} is not one of {', '.join(HTTPMethod)} and *")
        return f"{method.upper()} {path}"


class AdmitRule(_Settings):
    """Scripts may ask for up to `max_count` records at a time on `topic`, which may be a pattern."""

    topic: str
    priority: Priority = "normal"
    max_count: Records = 1000

    @field_validator("topic")
    @classmethod
    def _name_or_pattern(cls, text: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9._*?!\[\]-]{1,249}", text):
            raise ValueError(f"{text!r} is not the name of a topic, or a pattern such as 'reports-*'")
        return text


class Config(_Settings):
    kafka: dict[str, Any] = Field(default={}, repr=False)
    listen: str = "127.0.0.1:9310"
    signal_prefix: str | None = None
    routes: Annotated[list[RouteRule], Field(max_length=MAX_ENTRIES)] = []
    admit: Annotated[list[AdmitRule], Field(max_length=MAX_ENTRIES)] = [AdmitRule(topic="*")]

    @field_validator("routes", "admit", mode="before")
    @classmethod
    def _no_entries(cls, value: object) -> object:
        """Commenting out every entry under `admit` must not bring back the default, which allows any topic."""
        return [] if value is None else value

    @field_validator("kafka", "listen", mode="before")
    @classmethod
    def _as_for_the_watcher(cls, value: object, field: ValidationInfo) -> object:
        name = str(field.field_name)
        if value is None:
            return cls.model_fields[name].default
        return getattr(WatcherConfig.parse({name: value}), name)

    @field_validator("signal_prefix")
    @classmethod
    def _check_prefix(cls, prefix: str | None) -> str | None:
        SignalTopics.with_prefix(prefix)
        return prefix

    @classmethod
    def load(cls, path: str | Path) -> Self:
        document = YamlFile(path)
        if not isinstance(settings := document.value or {}, Mapping):
            raise document.error("expected keys such as `kafka:` and `routes:` at the top")
        try:
            config = cls.model_validate(settings)
        except ValidationError as error:
            first = first_mistake(error)
            raise document.error(
                explain(first, cls, {"routes": RouteRule, "admit": AdmitRule}), first["loc"]
            ) from None
        matches = [route.match for route in config.routes]
        for index, match in enumerate(matches):
            if match in matches[:index]:
                message = f"{match} is given twice; list all of its topics in one route"
                raise document.error(message, ("routes", index))
        return config

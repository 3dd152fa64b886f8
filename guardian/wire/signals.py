"""The signal topics and the JSON records in them. docs/signals.md is their specification.

A reader ignores fields that it does not know, so a field can be added within a version.
"""

import os
import re
from typing import Annotated, Literal, NamedTuple, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator
from pydantic_core import from_json

from guardian.errors import ConfigError, GuardianError

Priority = Literal["critical", "normal", "low"]
PRIORITIES: tuple[Priority, ...] = get_args(Priority)  # Highest first.

PARTITION = 0  # Signals are written to and read from this partition only.
TTL = 15.0
MAX_BYTES = 16_384
MAX_OVERRIDE = 7 * 86_400.0
MAX_SILENCE = 30 * 86_400.0

_SHORT_RETENTION = {"retention.ms": "600000", "segment.ms": "600000", "cleanup.policy": "delete"}
# The broker timestamps an override, so that a wrong clock on the operator's machine does not matter.
_COMPACTED = {"cleanup.policy": "compact", "message.timestamp.type": "LogAppendTime"}
TOPIC_CONFIGS = _SHORT_RETENTION, _SHORT_RETENTION, _COMPACTED  # In the order of `SignalTopics`.
NOTICES_CONFIG = _COMPACTED

Name = Annotated[str, Field(min_length=1, max_length=255)]
Amount = Annotated[float, Field(ge=0, le=1e12)]


class SignalTopics(NamedTuple):
    """Its items are the throttle's three topics."""

    budgets: str
    demand: str
    overrides: str

    @classmethod
    def with_prefix(cls, prefix: str | None = None) -> Self:
        """The topics under `prefix`, else under GUARDIAN_SIGNAL_PREFIX, else under `guardian`."""
        prefix = prefix or os.environ.get("GUARDIAN_SIGNAL_PREFIX", "").strip() or "guardian"
        if not re.fullmatch(r"[A-Za-z0-9._-]{1,200}", prefix):
            raise ConfigError(
                f"signal prefix: {prefix!r} cannot start a topic's name; "
                "use up to 200 letters, digits, dots, dashes and underscores"
            )
        return cls(*(f"{prefix}.signal.{kind}" for kind in cls._fields))

    def election_group(self, watcher: str) -> str:
        """The consumer group in which the replicas of one watcher elect the one that publishes."""
        return f"{self.budgets}.{watcher}"

    @property
    def notices(self) -> str:
        """The topic of silences, and of what the watchers have announced."""
        return self.budgets.removesuffix("budgets") + "notices"

    def notices_group(self, watcher: str) -> str:
        """The consumer group in which the replicas of one watcher elect the one that sends notices."""
        return f"{self.notices}.{watcher}"


def is_signal_topic(topic: str) -> bool:
    """Whether `topic` holds signals, under any prefix."""
    return topic.endswith((".signal.budgets", ".signal.demand", ".signal.overrides", ".signal.notices"))


def is_signal_group(group: str) -> bool:
    """Whether `group` exists only for a watcher's election, and so consumes nothing."""
    return ".signal.budgets." in group or ".signal.notices." in group


class UnreadableSignal(GuardianError):
    """A record is malformed, or has a version that this release does not know."""


class _Versioned(BaseModel):
    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    version: Literal[1]

    def encode(self) -> bytes:
        return self.model_dump_json().encode()

    @classmethod
    def decode(cls, value: bytes | None) -> Self:
        if value is None or len(value) > MAX_BYTES:
            raise UnreadableSignal(f"it is empty or over {MAX_BYTES} bytes")
        try:  # Alone, pydantic would allow NaN in an unknown field, and take true for 1.
            fields = from_json(value, allow_inf_nan=False)
        except ValueError as error:
            raise UnreadableSignal(f"value: Invalid JSON: {error}") from None
        if isinstance(fields, dict) and isinstance(fields.get("version"), bool):
            raise UnreadableSignal("version: Input should be 1")
        try:
            return cls.model_validate_json(value)
        except ValidationError as error:
            first = error.errors()[0]
            problem = f"{first['loc'][0] if first['loc'] else 'value'}: {first['msg']}"
            if first["loc"] == ("version",) and isinstance(version := first["input"], int):
                problem = f"it has version {version}, and this release reads version 1; upgrade Guardian"
            raise UnreadableSignal(problem) from None


class Signal(_Versioned):
    topic: Name


class PriorityLimits(BaseModel):
    """Records a second that each producer may write, by priority. None is no limit."""

    model_config = Signal.model_config

    critical: Amount | None = None
    normal: Amount | None = None
    low: Amount | None = None


class Allowance(BaseModel):
    """A token bucket: it fills at `rate` records a second, and holds `depth` records."""

    model_config = Signal.model_config

    rate: Amount
    depth: Amount


class PriorityCredit(BaseModel):
    """What each producer may write without a further word from the watcher, by priority. None is any amount."""

    model_config = Signal.model_config

    critical: Allowance | None = None
    normal: Allowance | None = None
    low: Allowance | None = None


class Budget(Signal):
    """The limits that one watcher sets on one topic to protect `group`. With no group, it is from an override."""

    watcher: Name
    group: Name | None = None
    mode: Literal["enforce", "observe"] = "enforce"
    limits: PriorityLimits = PriorityLimits()
    credit: PriorityCredit = PriorityCredit()
    ttl: Annotated[float, Field(ge=0, le=60)] = TTL  # 0 withdraws the budget.
    # The remaining fields are for display. Producers do not act on them.
    rate: Amount | None = None
    uncontrolled: Amount = 0
    reason: str = ""


class DemandCounts(BaseModel):
    model_config = Signal.model_config

    admitted: Amount = 0
    refused: Amount = 0
    would_refuse: Amount = 0  # Admitted records that were over a budget in observe mode.
    waited: Amount = 0  # Seconds, summed over callers.


class Demand(Signal):
    """What one producer was asked to write to one topic in the last `seconds`."""

    producer: Name
    mode: Literal["enforce", "observe"] = "enforce"
    seconds: Annotated[float, Field(ge=0.001, le=1e12)]
    priorities: dict[Priority, DemandCounts]

    @field_validator("priorities", mode="before")
    @classmethod
    def _known_only(cls, value: object) -> object:
        return {p: value[p] for p in value if p in PRIORITIES} if isinstance(value, dict) else value


class Override(Signal):
    """An operator's budget for a topic, for `seconds` from the record's timestamp. A null rate lifts it."""

    rate: Amount | None
    seconds: Annotated[float, Field(gt=0, le=MAX_OVERRIDE)]
    reason: Annotated[str, Field(max_length=200)] = ""


class Silence(_Versioned):
    """No notice for the groups that match `group`, for `seconds` from the record's timestamp."""

    group: Name
    seconds: Annotated[float, Field(gt=0, le=MAX_SILENCE)]
    reason: Annotated[str, Field(max_length=200)] = ""


class Announced(_Versioned):
    """What a watcher last said of a group. With no group, it is of the watcher's reading of the cluster."""

    watcher: Name
    replica: Name  # The process that wrote this record.
    group: str | None
    since: Amount  # When the trouble began, in seconds since the epoch.
    ended: Amount | None = None  # When its end was announced.
    calm: Amount  # How long the group must be well before the end is announced.
    loss: bool = False  # A notice has said that records were lost.

"""The entries under `protect`."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from guardian.durations import Duration, seconds
from guardian.patterns import matches
from guardian.wire.signals import Name, is_signal_group, is_signal_topic


class Rule(BaseModel):
    """Keep `group` within `max_age` seconds of the end of `topic`. Both may be patterns, as in a shell."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    group: Name
    topic: Name
    max_age: float
    mode: Literal["enforce", "observe"] = "enforce"
    min_rate: Annotated[float, Field(ge=1, le=1e9)] | None = None  # None is 5% of capacity, at least 1/s.
    capacity: Annotated[float, Field(gt=0, le=1e9)] | None = None  # Records a second, until measured.
    refuse_critical: bool = False
    stall_grace: float | None = None
    on_stall: Literal["floor", "lift"] = "floor"

    @field_validator("max_age", "stall_grace", mode="before")
    @classmethod
    def _duration(cls, value: Duration, field: ValidationInfo) -> float:
        return seconds(value, field.field_name or "duration")

    @field_validator("max_age")
    @classmethod
    def _attainable(cls, value: float) -> float:
        if value < 2:
            raise ValueError("max_age must be at least 2s: commits and budgets take that long to take effect")
        return value

    @property
    def grace(self) -> float:
        """`stall_grace`. The default outlasts a deploy, and a stop that leaves the backlog far from max_age."""
        return max(600.0, self.max_age / 2) if self.stall_grace is None else self.stall_grace

    def covers_group(self, group: str) -> bool:
        return matches(group, self.group) and not is_signal_group(group)

    def covers_topic(self, topic: str) -> bool:
        return matches(topic, self.topic) and not is_signal_topic(topic)

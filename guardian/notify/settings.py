"""`notify:` and the entries of `silence:` in the watcher's file."""

import re
from datetime import datetime
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from guardian.durations import Duration, seconds
from guardian.wire.signals import Name

MAX_RECEIVERS = 20


class Notify(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    to: Annotated[list[str], Field(max_length=MAX_RECEIVERS, repr=False)]  # Apprise URLs, which are secrets.
    after: Annotated[float, Field(le=86_400)] = 120.0
    link: str | None = None  # Where readers reach the page.

    @model_validator(mode="before")
    @classmethod
    def _urls_alone(cls, value: object) -> object:
        if not isinstance(value, dict):
            return {"to": value}
        if not all(re.fullmatch(r"\w{1,20}", str(key)) for key in value):  # An unknown key would be quoted.
            raise ValueError(
                'write a list of URLs, as in ["${env:SLACK_URL}"], or the keys to, after and link'
            )
        return value

    @field_validator("to", mode="before")
    @classmethod
    def _one_or_several(cls, value: object) -> object:
        return [value] if isinstance(value, str) else value

    @field_validator("after", mode="before")
    @classmethod
    def _duration(cls, value: Duration) -> float:
        return seconds(value, "after")

    @field_validator("link")
    @classmethod
    def _web_address(cls, link: str | None) -> str | None:
        if link is not None and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", link):
            raise ValueError("write the page's address, like https://guardian.example.com, with no password")
        return link


class Silenced(BaseModel):
    """The groups that match `group` raise no notice before `until`."""

    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    group: Name
    until: datetime
    reason: Annotated[str, Field(max_length=200)] = ""

    @field_validator("until", mode="before")
    @classmethod
    def _with_zone(cls, value: object) -> datetime:
        """Replicas in different zones must agree on it."""
        text = re.sub(r"\s*UTC$", "Z", str(value).strip())  # As `guardian silence` prints it.
        try:
            until = datetime.fromisoformat(text)
        except ValueError:
            until = None
        if until is None or until.tzinfo is None:
            raise ValueError(f"{value!r} is not a time with a zone; write one like 2027-03-01T08:00Z")
        return until

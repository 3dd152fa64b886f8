"""The forwarder's FORWARDER_* variables."""

from typing import Annotated, Literal

from pydantic import Field, Json, PositiveFloat, PositiveInt, SecretStr, StringConstraints, field_validator

from consumers.environment import Commas, Environment, Names
from consumers.forwarder.requests import check_template

HeaderName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9_-]+$")]
HeaderValue = Annotated[str, StringConstraints(pattern=r"^[ -~]*$")]


class Settings(Environment):
    prefix = "FORWARDER_"

    topics: Names
    url: SecretStr
    group: str
    content_type: HeaderValue = "application/json"
    authorization: Annotated[HeaderValue | None, Field(repr=False)] = None
    headers: Annotated[Json[dict[HeaderName, HeaderValue]], Field(default_factory=dict, repr=False)]
    concurrency: PositiveInt | Literal["auto"] = "auto"
    rate: PositiveFloat | None = None
    timeout: str = "10s"
    attempts: PositiveInt = 5
    wait_statuses: Annotated[tuple[Annotated[int, Field(ge=400, le=599)], ...], Commas] = (401,)

    @field_validator("url")
    @classmethod
    def _url(cls, url: SecretStr) -> SecretStr:
        check_template(url.get_secret_value())
        return url

    def fixed_headers(self) -> dict[str, str]:
        credentials = {"Authorization": self.authorization} if self.authorization else {}
        return {"Content-Type": self.content_type, **self.headers, **credentials}

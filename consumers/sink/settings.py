"""The sink's SINK_* variables."""

import json
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import Field, PositiveInt, SecretStr

from consumers.environment import Environment, Names
from guardian import Avro, ConfigError

_PLAIN: dict[str, Callable[[bytes], Any]] = {
    "text": bytes.decode,
    "json": partial(json.loads, parse_float=Decimal),  # a float would round what goes in a numeric column
    "ignore": lambda _: None,
}


class Settings(Environment):
    prefix = "SINK_"

    topics: Names
    database_url: SecretStr
    table: str
    table_schema: str | None = None
    group: str | None = None
    format: Literal["json", "avro"] = "json"
    key_format: Literal["text", "json", "avro", "ignore"] = "text"
    unknown_fields: Literal["fail", "ignore"] = "fail"
    registry_url: SecretStr | None = None
    registry_user: str | None = None
    registry_password: SecretStr = SecretStr("")
    avro_schema: str | None = None
    batch: Annotated[int, Field(ge=1, le=10_000)] = 500
    connections: PositiveInt = 4
    max_refused: PositiveInt = 100

    def value_decoder(self) -> Callable[[bytes], Any]:
        return self._avro(self.avro_schema) if self.format == "avro" else _PLAIN[self.format]

    def key_decoder(self) -> Callable[[bytes], Any]:
        return self._avro(None) if self.key_format == "avro" else _PLAIN[self.key_format]

    def _avro(self, schema: str | None) -> Avro:
        if not self.registry_url:
            if not schema:
                raise ConfigError("Avro needs SINK_REGISTRY_URL, or for bare values SINK_AVRO_SCHEMA")
            return Avro(schema)
        auth = (self.registry_user, self.registry_password.get_secret_value()) if self.registry_user else None
        return Avro(schema, registry=self.registry_url.get_secret_value(), auth=auth)

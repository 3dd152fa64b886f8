"""`JSONSchema`: a decoder for handlers, and the matching encoder."""

import json
import ssl
from collections.abc import Mapping
from typing import Any

from guardian.codecs import sources
from guardian.codecs.base import Codec, require
from guardian.codecs.framed import Read, Write
from guardian.codecs.json_schema import documents
from guardian.codecs.registry import Entry, Headers, Schema
from guardian.codecs.sources import Source
from guardian.errors import ConfigError


class JSONSchema(Codec):
    """Pass it as `decode=` or `decode_key=`.

    Records are checked against `schema`, and written with it. With a `registry`, each record names the schema that
    it was written with, which is used if `schema` is left out. `references` has the other schemas that `$ref` names,
    by those names, in dependency order. `auth`, `headers` and `tls` are for the registry.
    """

    gives_json = True
    _kind = "JSON"

    def __init__(
        self,
        schema: Source | None = None,
        *,
        registry: str | None = None,
        references: Mapping[str, Source] | None = None,
        auth: tuple[str, str] | None = None,
        headers: Headers | None = None,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        require("jsonschema_rs", "jsonschema", "jsonschema-rs")
        super().__init__(registry, auth, headers, tls, has_schema=schema is not None)
        if not isinstance(references or {}, Mapping):
            raise ConfigError('references maps the names that "$ref" uses to schemas')
        self._own = None
        if schema is not None:
            self._own = Entry(_text(schema), {name: _text(each) for name, each in (references or {}).items()})
            try:
                self._check = documents.make_check(self._own)
            except ValueError as error:
                raise ConfigError(f"schema: {error}") from None
            self._read = documents.make_reader(self._check)
            self._write = documents.make_writer(self._check)

    def _own_schema(self) -> Schema | None:
        if self._own is None:
            return None
        earlier: dict[str, Schema] = {}
        for name, text in self._own.references.items():
            used = {other: each for other, each in earlier.items() if other.rpartition("/")[2] in text}
            earlier[name] = Schema(text, used)
        return Schema(self._own.text, earlier)

    def _make_reader(self, entry: Entry, start: int) -> Read:
        return documents.make_reader(self._check if self._own else documents.make_check(entry), start)

    def _make_writer(self, entry: Entry | None) -> Write:
        return documents.make_writer(documents.make_check(entry)) if entry else self._write


def _text(source: Source) -> str:
    value: Any = sources.load(source)
    if not isinstance(value, Mapping | bool):
        hint = "; pass Model.model_json_schema()" if hasattr(value, "model_json_schema") else ""
        raise ConfigError(f"a JSON Schema is a dict, its JSON text or a file's path{hint}")
    return json.dumps(value, default=dict, ensure_ascii=False)

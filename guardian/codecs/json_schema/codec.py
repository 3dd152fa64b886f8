"""`JSONSchema`: a decoder for handlers, and the matching encoder."""

import contextlib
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

with contextlib.suppress(ImportError):  # `require` reports it, once the format is used.
    from guardian.codecs.json_schema import checks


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
        self._references = {name: _text(each) for name, each in (references or {}).items()}
        self._text = None if schema is None else _text(schema)
        if self._text:
            try:
                self._check = self._make_check(Entry(self._text, {}))
            except ValueError as error:
                raise ConfigError(f"schema: {error}") from None
            self._read = documents.make_reader(self._check)
            self._write = documents.make_writer(self._check)

    def _own_schema(self) -> Schema | None:
        if self._text is None:
            return None
        earlier: dict[str, Schema] = {}
        for name, text in self._references.items():
            used = {other: each for other, each in earlier.items() if other.rpartition("/")[2] in text}
            earlier[name] = Schema(text, used)
        return Schema(self._text, earlier)

    def _make_reader(self, entry: Entry, start: int) -> Read:
        return documents.make_reader(self._check if self._text else self._make_check(entry), start)

    def _make_writer(self, entry: Entry | None) -> Write:
        return documents.make_writer(self._make_check(entry)) if entry else self._write

    def _make_check(self, entry: Entry) -> "checks.Check":
        return checks.make_check(entry._replace(references=self._references | entry.references))


def _text(source: Source) -> str:
    value: Any = sources.load(source)
    if not isinstance(value, Mapping | bool):
        hint = "; pass Model.model_json_schema()" if hasattr(value, "model_json_schema") else ""
        raise ConfigError(f"a JSON Schema is a dict, its JSON text or a file's path{hint}")
    return json.dumps(value, default=dict, ensure_ascii=False)

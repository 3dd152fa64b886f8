"""Loads a schema that is written in JSON, from wherever the user keeps it."""

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any

from guardian.errors import ConfigError
from guardian.kafka.files import read_text

Source = str | os.PathLike[str] | Mapping[str, Any] | Sequence[Any]


def load(source: Source) -> Any:
    """Return a schema's JSON value. `source` is that value, JSON text, or a file's path."""
    if not isinstance(source, str | os.PathLike):
        return source
    text, name = os.fspath(source), "the schema"
    if not text.lstrip().startswith(("{", "[", '"')):
        text, name = read_text(text), text
    try:
        return json.loads(text)
    except ValueError as error:
        raise ConfigError(f"{name} is not valid JSON: {error}") from None

"""Puts pydantic's complaint about a configuration file into the file's own terms."""

import re
from difflib import get_close_matches

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails


def first_mistake(error: ValidationError) -> ErrorDetails:
    """A misspelt key also shows as a missing one, which is the less useful of the two."""
    return min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")


def explain(detail: ErrorDetails, top: type[BaseModel], sections: dict[str, type[BaseModel]]) -> str:
    """`top` is the whole file's model, and `sections` has the models that are nested under its keys."""
    *parents, key = detail["loc"] or ("",)
    key_path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in detail["loc"])[1:]
    if detail["type"] == "extra_forbidden":
        # Every second parent is a position in a list, or a name that the user chose.
        keys = list((sections[str(parents[::2][-1])] if parents else top).model_fields)
        if closest := get_close_matches(str(key).lower(), keys, n=1):
            return f"unknown key {key_path}; did you mean {closest[0]}?"
        if "." in str(key):
            return f"unknown key {key_path}; Kafka's properties go under `kafka:`"
        return f"unknown key {key_path}; the keys are {', '.join(keys)}"
    if detail["type"] == "missing":
        return f"{key_path} is missing"
    message = detail["msg"].removeprefix("Value error, ").removeprefix(f"{key}: ").removeprefix(": ")
    return f"{key_path}: {re.sub(r' or instance of .*', '', message).replace('Input should', 'it should')}"

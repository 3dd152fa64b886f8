"""Reads a YAML file of settings. Any input quickly gives plain data or an error with a line number."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from guardian.errors import ConfigError
from guardian.kafka.files import MAX_CHARACTERS, read_text

_MAX_DEPTH = 20
_NODE_SIZE = 10  # Added to each value's length, so that empty values count towards the limit too.
_MAX_MESSAGE = 300
_TAG = "tag:yaml.org,2002:"


class YamlFile:
    """`value` is made of dicts, lists, strings and None."""

    def __init__(self, path: str | Path) -> None:
        self._path = path
        text = read_text(path)
        try:
            loader = _Loader(text)
            self._root = loader.get_single_node()
            self.value: object = self._root and loader.construct_document(self._root)
        except yaml.reader.ReaderError as error:
            raise self._error_at(text.count("\n", 0, error.position), "this is not YAML text") from None
        except _Refused as error:
            raise self._error_at(*error.args) from None
        except yaml.MarkedYAMLError as error:
            line = (error.problem_mark or loader.get_mark()).line
            raise self._error_at(line, f"this is not valid YAML: {_explain(error)}") from None
        except (ValueError, OverflowError):  # The scanner passes numbers to chr() and int() unchecked.
            message = "this is not valid YAML: an escape or a number is out of range"
            raise self._error_at(loader.get_mark().line, message) from None

    def error(self, message: str, keys: Sequence[str | int] = ()) -> ConfigError:
        """An error at the line of the value with the path `keys`, or of its nearest parent that exists."""
        node = self._root
        line = node.start_mark.line if node else 0
        for key in keys:
            if isinstance(node, yaml.MappingNode):
                if pairs := [pair for pair in node.value if pair[0].value == key]:
                    name, node = pairs[-1]  # Merged keys come first, and the last one wins.
                    line = name.start_mark.line
            elif isinstance(node, yaml.SequenceNode) and isinstance(key, int):
                node = node.value[key]
                line = node.start_mark.line
        return self._error_at(line, message)

    def _error_at(self, line: int, message: str) -> ConfigError:
        if len(message) > _MAX_MESSAGE:
            message = f"{message[: _MAX_MESSAGE // 2]}...{message[-_MAX_MESSAGE // 2 :]}"
        return ConfigError(f"{self._path}, line {line + 1}: {message}")


class _Refused(Exception):
    """Valid YAML that is not acceptable as settings. Its arguments are the line, from 0, and the reason."""


class _Loader(yaml.SafeLoader):
    """Checks each node as it is parsed, before anything expands an alias or a merge key."""

    _depth = 0
    _expanded_size = 0  # The total size that the aliases so far expand to.

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        line = event.start_mark.line
        self._depth += 1
        _check_depth(self._depth, line)
        node = super().compose_node(parent, index)
        assert node is not None
        if isinstance(event, yaml.AliasEvent):
            self._count_alias(node, self._depth, line)
        elif isinstance(node, yaml.MappingNode):
            _check_keys(node)
        elif isinstance(node, yaml.ScalarNode) and re.search("[\0\ud800-\udfff]", node.value):
            why = "an escape here is not a valid character; for a literal \\, use single quotes"
            raise _Refused(line, why)
        self._depth -= 1
        return node

    def _count_alias(self, node: yaml.Node, depth: int, line: int) -> None:
        if node.end_mark is None:
            raise _Refused(line, "an alias is inside the value that it refers to")
        _check_depth(depth, line)
        self._expanded_size += _NODE_SIZE + len(node.value)
        if self._expanded_size > MAX_CHARACTERS:
            raise _Refused(line, "the aliases up to here expand to more than 1 MB of settings")
        if isinstance(node, yaml.CollectionNode):
            for entry in node.value:
                for child in entry if isinstance(node, yaml.MappingNode) else [entry]:
                    self._count_alias(child, depth + 1, line)


# Values stay strings: YAML would turn the group `no` into False and the password 0123 into 83.
for _kind in "bool", "int", "float", "timestamp", "value", "merge":
    _Loader.add_constructor(_TAG + _kind, _Loader.yaml_constructors[_TAG + "str"])
for _kind in "binary", "set", "omap", "pairs":
    _Loader.add_constructor(_TAG + _kind, _Loader.yaml_constructors[None])  # As for an unknown tag.


def _check_depth(depth: int, line: int) -> None:
    if depth > _MAX_DEPTH:
        raise _Refused(line, f"values are nested more than {_MAX_DEPTH} deep")


def _check_keys(mapping: yaml.MappingNode) -> None:
    seen = set()
    for key, _ in mapping.value:
        if isinstance(key, yaml.ScalarNode):
            if key.value in seen:
                raise _Refused(key.start_mark.line, f"this is not valid YAML: {key.value} is given twice")
            seen.add(key.value)


def _explain(error: yaml.MarkedYAMLError) -> str:
    """The problem without the source text. The parser's own message quotes it, and it may hold a secret."""
    problem = error.problem or ""
    if problem.endswith("but got '{'"):
        return "inside [ ] or { }, put a value such as ${env:NAME} in quotes"
    message = re.split(" ['\"]|, but", problem)[0]
    if message == "expected":  # What follows is the parser's own punctuation.
        message = problem.partition(", but")[0]
    message = message.replace("found character", "a character here cannot start a key or value")
    if "'\\t'" in problem:
        return f"{message}; indent with spaces, not tabs"
    if "escape" in problem:
        return f"{message}; for a literal \\, use single quotes"
    if "alias" in f"{error.context} {problem}":
        return f"{message}; quote a value that starts with *"
    return message

"""Reports as JSON."""

import functools

from pydantic import TypeAdapter

from guardian.watch.readings import Report


@functools.cache
def _schema() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


def to_json(report: Report) -> bytes:
    return _schema().dump_json(report)


def from_json(document: bytes) -> Report:
    return _schema().validate_json(document)

"""Reads an error to tell whose fault a failure is: the downstream's, the record's, or unknown.

Each error in a chain is looked up in `known_errors`: by its code if it has one, or else by its class. Then the
most cautious answer in the chain wins: "downstream", then "unknown", then "record". An error that the table
does not list, such as the user's own wrapper, leaves the answer to what it wraps.

This module does no I/O and imports no driver.
"""

import errno
import re
import traceback
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from guardian.consume.failures import known_errors as known
from guardian.consume.failures.known_errors import Fault as Fault

_MAX_ERRORS = 2000  # How many errors are read, of all that one error holds.
_MAX_DEPTH = 50
_MAX_MESSAGE = 2000
_BY_CAUTION: tuple[Fault, ...] = ("downstream", "unknown", "record")
# Where SQLAlchemy, urllib and urllib3, and Elasticsearch keep the errors that they wrap.
_WRAPPING_ATTRIBUTES = ("orig", "reason", "errors")
_MYSQL_ERRORS = {"pymysql.MySQLError", "MySQLdb.MySQLError", "asyncmy.MySQLError", "mysql.Error"}


def leaves(error: BaseException) -> list[BaseException]:
    """The error itself, or the members of an exception group, flattened."""
    return [each for each in _walk(error, _members) if not _members(each)] or [error]


def causes(error: BaseException) -> list[BaseException]:
    """The error, then everything that it wraps explicitly, outermost first."""
    return _walk(error, lambda each: [*_members(each), *_wrapped(each)])


def classify(error: BaseException) -> Fault:
    """Whose fault the error says the failure is. It never raises."""
    return _read(error, {}, 0) or "unknown"


def _read(error: BaseException, seen: dict[int, tuple[object, Fault | None]], depth: int) -> Fault | None:
    """What the error and all that it holds say, or None if they say nothing."""
    if id(error) in seen:
        return seen[id(error)][1]
    if depth > _MAX_DEPTH or len(seen) >= _MAX_ERRORS:
        return "unknown"
    seen[id(error)] = error, None  # Keeping the error keeps its id unique.
    faults = [_look_up(error)]
    faults += [_read(member, seen, depth + 1) or "unknown" for member in _members(error)]
    faults += [_read(inner, seen, depth + 1) for inner in _wrapped(error)]
    context = _attribute(error, "__context__")
    if _is_error(context) and _attribute(error, "__suppress_context__") is False:
        # An error that was merely being handled never blames the record.
        fault = _read(context, seen, depth + 1)
        faults.append(None if fault == "record" else fault)
    fault = _most_cautious(faults)
    seen[id(error)] = error, fault
    return fault


def _most_cautious(faults: Sequence[Fault | None]) -> Fault | None:
    return next((fault for fault in _BY_CAUTION if fault in faults), None)


def _look_up(error: BaseException) -> Fault | None:
    """What this one error says."""
    try:
        names = [_class_name(kind) for kind in type(error).__mro__]
        return _by_library_code(error, names) or _by_standard_code(error) or _by_class(error, names)
    except BaseException:  # The error's own methods may raise anything.
        return "unknown"


def _class_name(kind: type) -> str:
    package = str(kind.__module__).partition(".")[0]
    return f"{known.PACKAGE_ALIASES.get(package, package)}.{kind.__name__}"


def _by_library_code(error: Any, names: list[str]) -> Fault | None:
    if "grpc.RpcError" in names:
        return known.GRPC_CODE.get(error.code().name, "unknown")
    if "botocore.ClientError" in names:
        by_status = _by_http_status(error.response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        code = error.response.get("Error", {}).get("Code")
        return known.AWS_ERROR.get(code, "downstream" if by_status == "downstream" else "unknown")
    if "cimpl.KafkaException" in names and hasattr(error.args[0], "name"):
        return known.KAFKA_ERROR.get(error.args[0].name(), "unknown")
    if "pymongo.BulkWriteError" in names:
        failures = [*error.details.get("writeErrors", ()), *error.details.get("writeConcernErrors", ())]
        return _most_cautious([known.MONGODB_ERROR.get(str(each["code"]), "unknown") for each in failures])
    if "pymongo.OperationFailure" in names:
        return known.MONGODB_ERROR.get(str(error.code), "unknown")
    if _MYSQL_ERRORS.intersection(names):
        number = error.args[0]
        if number == 2013 and "timed out" in str(error):  # A read timeout is reported as a lost connection.
            return "unknown"
        if number == 0 and "pymysql.InterfaceError" in names:  # The connection was lost earlier.
            return "downstream"
        return known.MYSQL_ERROR.get(str(number), "unknown")
    return None


def _by_standard_code(error: BaseException) -> Fault | None:
    for name in ("sqlstate", "pgcode"):
        if isinstance(state := _attribute(error, name), str) and len(state) == 5:
            return next(
                (fault for start, fault in known.SQLSTATE.items() if state.startswith(start)), "unknown"
            )
    for holder in (error, _attribute(error, "response")):
        for name in ("status_code", "http_status_code", "status"):
            if fault := _by_http_status(_attribute(holder, name)):
                return fault
    if issubclass(type(error), OSError) and isinstance(number := _attribute(error, "errno"), int):
        return known.ERRNO.get(errno.errorcode.get(number, ""))
    return None


def _by_http_status(status: object) -> Fault | None:
    if not isinstance(status, int) or not 400 <= status < 600:
        return None
    return known.HTTP_STATUS.get(str(int(status)), "record" if status < 500 else "unknown")


def _by_class(error: BaseException, names: list[str]) -> Fault | None:
    for name in names:
        for pattern, fault in known.MESSAGES.get(name, {}).items():
            if re.match(pattern, str(error)[:_MAX_MESSAGE]):
                return fault
        for place, fault in known.RAISED_IN.get(name, {}).items():
            if _came_through(error, place):
                return fault
        if name in known.CLASSES:
            return known.CLASSES[name]
    return None


def _came_through(error: BaseException, place: str) -> bool:
    return any(
        f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}.".startswith(f"{place}.")
        for frame, _ in traceback.walk_tb(error.__traceback__)
    )


def _walk(
    error: BaseException, children: Callable[[BaseException], Iterable[BaseException]]
) -> list[BaseException]:
    """Breadth first, each error once."""
    found, seen = [error], {id(error)}
    for parent in found:
        for child in children(parent):
            if len(found) == _MAX_ERRORS:
                return found
            if id(child) not in seen:
                seen.add(id(child))
                found.append(child)
    return found


def _members(error: BaseException) -> list[BaseException]:
    return _errors_in(_attribute(error, "exceptions")) if issubclass(type(error), BaseExceptionGroup) else []


def _wrapped(error: BaseException) -> list[BaseException]:
    names = ("__cause__", *_WRAPPING_ATTRIBUTES, "args")
    return [inner for name in names for inner in _errors_in(_attribute(error, name))]


def _errors_in(value: Any) -> list[BaseException]:
    return list(filter(_is_error, value[:_MAX_ERRORS] if type(value) is tuple else [value]))


def _is_error(value: object) -> bool:
    return issubclass(type(value), BaseException)  # `isinstance` would run a lazy proxy's `__class__`.


def _attribute(holder: object, name: str) -> Any:
    try:
        return getattr(holder, name, None)
    except BaseException:  # A property may raise anything.
        return None

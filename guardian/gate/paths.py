"""The paths that a service might take a request's URI for.

The gate cannot know how the service behind the gateway reads `//orders`, `/%6Frders` or `/orders;a=b`. If it
chose one reading, a client could spell a path so that the gate sees one route and the service another.
"""

import re
from collections.abc import Callable
from urllib.parse import unquote

from guardian.gate.errors import BadRequest

MAX_PATH = 8192
MAX_READINGS = 16  # Each is matched against every route, so this bounds the work for one request.

_NON_ASCII_ESCAPES = re.compile(r"(?:%[89a-f][0-9a-f])+", re.IGNORECASE)
_ESCAPED_SLASH = re.compile(r"%(?=2f)", re.IGNORECASE)
_PARAMETERS = re.compile(r";[^/]*")
_REFUSED = re.compile(r"/\.\.?(?:/|$)|[\0-\x1f\x7f]")

# What some servers do to a path, and others do not.
_STEPS: tuple[Callable[[str], str], ...] = (
    lambda path: _PARAMETERS.sub("", path),  # Servlet containers drop `;name=value`.
    lambda path: unquote(_ESCAPED_SLASH.sub("%25", path)),  # Decode within each segment.
    unquote,  # Decode slashes too, or decode a second time.
    lambda path: _PARAMETERS.sub("", path),  # The same, behind a gateway that has decoded the path.
    # Some routers start the query at `;`, and a gateway that has decoded the path passes on `?` and `#`.
    lambda path: re.split(r"[;?#]", path, maxsplit=1)[0],
    lambda path: path.replace("\\", "/"),
    lambda path: re.sub(r"^//+[^/]*", "", path) or "/",  # A URL parser takes `//name` for a host.
    lambda path: re.sub(r"//+", "/", path),
)


def readings(uri: str) -> set[str]:
    """Every reading of the path. An ordinary path has one."""
    path = uri.partition("?")[0]
    if len(path) > MAX_PATH:
        raise BadRequest(f"the path is longer than {MAX_PATH} characters")
    if not path.startswith("/") or "#" in path:
        raise BadRequest("the URI must start with /, and have no # in its path")
    paths = {_NON_ASCII_ESCAPES.sub(lambda escapes: unquote(escapes[0]), path)}
    for step in _STEPS:
        paths |= set(map(step, paths))
        if len(paths) > MAX_READINGS:
            raise BadRequest("the path can be read in too many ways")
    # Servers resolve these in too many ways to list, and browsers resolve them before they send a request.
    if any(map(_REFUSED.search, paths)):
        raise BadRequest("the path has a . or .. segment, or a control character")
    return paths

"""Reads a message's headers, though a client in C can write a name that is not UTF-8.

For such a name, confluent-kafka leaves an exception set, and keeps a pair with a null pointer, which it returns
from then on. Reading that pair crashes the process.
"""

import gc
from operator import methodcaller
from typing import Any

# A direct call may be optimized so that the exception is not noticed, and is raised somewhere else later.
_headers = methodcaller("headers")


def read_headers(message: Any) -> list[tuple[str, Any]] | None:
    """None if a name is not UTF-8."""
    try:
        headers = _headers(message)
    except (SystemError, UnicodeDecodeError):
        return None
    if not headers:
        return []
    return headers if len(gc.get_referents(*headers)) == 2 * len(headers) else None  # It skips null pointers.

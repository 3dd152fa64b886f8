"""Parses the address on which a command serves HTTP."""

import re

from guardian.errors import ConfigError


def address(listen: str) -> tuple[str, int]:
    """Read `HOST:PORT`. With a port alone, the host is loopback."""
    match = re.fullmatch(r"(?:(?:\[([0-9A-Fa-f:.]+)\]|([\w.-]*)):)?([0-9]{1,5})", listen.strip())
    if not match or int(match[3]) > 65535:
        raise ConfigError(
            f"listen: {listen!r} is not HOST:PORT; write one like 127.0.0.1:9308 or 0.0.0.0:9308"
        )
    return match[1] or match[2] or "127.0.0.1", int(match[3])

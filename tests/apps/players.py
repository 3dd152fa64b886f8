"""Callers of the match system. They write raw HTTP, which leaves most of the CPU to the server."""

import asyncio
import re
import time
from typing import NamedTuple


class Response(NamedTuple):
    status: int
    retry_after: int | None
    seconds: float


async def connect(port):
    return await asyncio.open_connection("127.0.0.1", port)


async def send_request(connection, path, player, method="POST"):
    reader, writer = connection
    started = time.monotonic()
    try:
        writer.write(
            f"{method} {path} HTTP/1.1\r\nHost: a\r\nX-Player: {player}\r\nConnection: close\r\n\r\n".encode()
        )
        head = await asyncio.wait_for(reader.readuntil(b"\r\n\r\n"), 120)
    finally:
        writer.close()
    wait = re.search(rb"retry-after: (\d+)", head)
    return Response(int(head.split()[1]), wait and int(wait[1]), time.monotonic() - started)


async def rush(port, match, players=2000):
    """All connect first, and then send a join at the same moment. Returns each one's response."""
    connections = {f"player-{match}-{number}": await connect(port) for number in range(players)}
    asked = (
        send_request(connection, f"/matches/{match}/join", name) for name, connection in connections.items()
    )
    return dict(zip(connections, await asyncio.gather(*asked), strict=True))

"""Answers each POST of one record's value after a wait. It takes the port as its argument.

It shares the machine with the consumer, so it parses only enough to find where a request ends.
"""

import asyncio
import sys

import uvloop

from benchmarks.consumer.backlogs import VALUE_SIZE
from benchmarks.consumer.workloads import WAIT

_END_OF_HEADERS = b"\r\n\r\n"
_RESPONSE = b'HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 11\r\n\r\n{"ok":true}'


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._call_later = asyncio.get_running_loop().call_later
        self._request = b""

    def data_received(self, data: bytes) -> None:
        self._request += data
        if len(self._request.partition(_END_OF_HEADERS)[2]) >= VALUE_SIZE:  # no client here pipelines
            self._request = b""
            self._call_later(WAIT, self._respond)

    def _respond(self) -> None:
        if not self._transport.is_closing():
            self._transport.write(_RESPONSE)


async def serve(port: int) -> None:
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=1024)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1])))

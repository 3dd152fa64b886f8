"""The answer to a request that the gate cannot act on."""

from http import HTTPStatus


class BadRequest(Exception):
    """`message` goes to the caller, so it never quotes a client's path, which may hold a token."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        self.message = message
        self.status = status

"""Turns an HTTP response that is not a success into an error."""

from guardian import RetryAfter


class RequestFailed(Exception):
    """Guardian reads `status` to tell an outage from a bad record."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


def check(status: int, retry_after: str | None) -> None:
    """Return if the record was delivered. The body is never quoted, since it may echo a credential."""
    if 200 <= status < 300:
        return
    message = f"the endpoint answered {status}"
    if status == 429 or retry_after is not None:
        raise RetryAfter(retry_after, message)
    raise RequestFailed(message + ("; redirects are not followed" if status < 400 else ""), status)

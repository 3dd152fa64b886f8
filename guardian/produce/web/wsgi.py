"""The middleware for Flask, Django and other WSGI applications."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from guardian.produce.throttle import reservations
from guardian.produce.web.admission import Admission
from guardian.produce.web.refusal import OVERLOAD_ERRORS, Refusal
from guardian.produce.web.routes import Request


class WSGIMiddleware:
    """`app.wsgi_app = WSGIMiddleware(app.wsgi_app, Admission(...))`. A queued request holds its thread."""

    def __init__(self, app: WSGIApplication, admission: Admission) -> None:
        self._app = app
        self._admission = admission

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if self._admission.is_health_check(_path(environ)):
            return self._app(environ, start_response)
        try:
            return self._serve(environ, start_response)
        except Refusal as refusal:
            return self.refuse(refusal)(environ, start_response)

    @staticmethod
    def refuse(error: Exception) -> WSGIApplication:
        """An error handler for Flask, which would otherwise turn an endpoint's `Throttled` into a 500."""
        refusal = error if isinstance(error, Refusal) else Refusal.from_error(error)

        def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            status, headers, body = refusal.response()
            start_response(f"{status.value} {status.phrase}", headers)
            return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

        return respond

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        status, has_length = None, False

        def start_and_note_status(
            status_line: str, headers: list[tuple[str, str]], *error: Any
        ) -> Callable[[bytes], object]:
            nonlocal status, has_length
            status = int(status_line[:3])
            has_length = status in (204, 304) or any(name.lower() == "content-length" for name, _ in headers)
            return start_response(status_line, headers, *error)

        def end() -> None:
            admitted.end(status)
            reservations.current.set(outer_reservation)

        dequeued = threading.Event()
        admitted = self._admission.enter(_request(environ), dequeued.set)
        outer_reservation = reservations.current.get()
        reservations.current.set(admitted.reservation or outer_reservation)
        try:
            if admitted.queued:
                dequeued.wait(self._admission.latency)
            admitted.start()
            body = self._app(environ, start_and_note_status)
        except BaseException as error:
            end()
            if status is None and isinstance(error, OVERLOAD_ERRORS):
                raise Refusal.from_error(error) from error
            raise
        if not has_length:
            return _StreamedBody(body, end)
        # The work is done. Return the body unwrapped, so that the server can recognise a file and use sendfile.
        end()
        return body


class _StreamedBody:
    """A body that is generated as it is read. The request counts as running until the server closes it."""

    def __init__(self, body: Iterable[bytes], end: Callable[[], None]) -> None:
        self._body = body
        self._end = end

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._body)

    def close(self) -> None:
        try:
            if close := getattr(self._body, "close", None):
                close()
        finally:
            self._end()


def _path(environ: WSGIEnvironment) -> str:
    path: str = environ.get("PATH_INFO") or "/"
    return "/" + path.encode("latin-1").decode(errors="replace").lstrip("/")  # The same as Werkzeug.


def _request(environ: WSGIEnvironment) -> Request:
    headers = {
        name.removeprefix("HTTP_").replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith(("HTTP_", "CONTENT_"))
    }
    method = environ["REQUEST_METHOD"].upper()
    return Request(method, _path(environ), headers, environ.get("REMOTE_ADDR"), environ)

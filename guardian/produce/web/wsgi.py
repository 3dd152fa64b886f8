"""The middleware for Flask, Django and other WSGI applications."""

import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from guardian.produce.throttle import reservation
from guardian.produce.web.admission import Admission
from guardian.produce.web.refusal import OVERLOAD, Refusal
from guardian.produce.web.routes import Request


class WSGIMiddleware:
    """`app.wsgi_app = WSGIMiddleware(app.wsgi_app, Admission(...))`. A queued request holds its thread."""

    def __init__(self, app: WSGIApplication, admission: Admission) -> None:
        self._app = app
        self._admission = admission

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        if self._admission.is_health(_path(environ)):
            return self._app(environ, start_response)
        try:
            return self._serve(environ, start_response)
        except Refusal as refusal:
            return self.refuse(refusal)(environ, start_response)

    @staticmethod
    def refuse(error: Exception) -> WSGIApplication:
        """An error handler for Flask, which would turn an endpoint's `Throttled` into a 500."""
        refusal = error if isinstance(error, Refusal) else Refusal.of(error)

        def respond(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
            status, headers, body = refusal.answer()
            start_response(f"{status.value} {status.phrase}", headers)
            return [] if environ["REQUEST_METHOD"] == "HEAD" else [body]

        return respond

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        status, sized = None, False

        def watch(line: str, headers: list[tuple[str, str]], *error: Any) -> Callable[[bytes], object]:
            nonlocal status, sized
            status = int(line[:3])
            sized = status in (204, 304) or any(name.lower() == "content-length" for name, _ in headers)
            return start_response(line, headers, *error)

        def end() -> None:
            visit.end(status)
            reservation.current.set(outer)

        moved = threading.Event()
        visit = self._admission.enter(_request(environ), moved.set)
        outer = reservation.current.get()
        reservation.current.set(visit.ticket or outer)
        try:
            if visit.queued:
                moved.wait(self._admission.latency)
            visit.start()
            body = self._app(environ, watch)
        except BaseException as error:
            end()
            if status is None and isinstance(error, OVERLOAD):
                raise Refusal.of(error) from error
            raise
        if not sized:
            return _Stream(body, end)
        end()  # the work is done, and the server can still see the body for what it is, such as a file
        return body


class _Stream:
    """A body that is made as it is read, so the request runs until the server closes it."""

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
    return "/" + path.encode("latin-1").decode(errors="replace").lstrip("/")  # as Werkzeug routes it


def _request(environ: WSGIEnvironment) -> Request:
    headers = {
        name.removeprefix("HTTP_").replace("_", "-").lower(): value
        for name, value in environ.items()
        if name.startswith(("HTTP_", "CONTENT_"))
    }
    method = environ["REQUEST_METHOD"].upper()
    return Request(method, _path(environ), headers, environ.get("REMOTE_ADDR"), environ)

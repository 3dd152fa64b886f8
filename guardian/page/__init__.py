"""The watcher's web page: static files that read the JSON API. `assets/main.js` is where to start reading."""

import hashlib
from importlib.resources import files
from pathlib import PurePath

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses every attempt to parse a string as markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",  # Revalidated on each load, so that an upgrade never mixes versions.
}


def routes() -> list[Route]:
    """`/`, and one route under `/assets/` for each file. No part of a request names a file."""
    folder = files(__name__) / "assets"
    bodies = {
        file.name: file.read_bytes()
        for file in folder.iterdir()
        if PurePath(file.name).suffix in _MEDIA_TYPES
    }
    # Otherwise the browser finds the modules one level of imports at a time.
    preload = ", ".join(f"<assets/{name}>; rel=modulepreload" for name in bodies if name.endswith(".js"))
    index = _route("/", ".html", bodies.pop("index.html"), Link=preload)
    return [index, *(_route(f"/assets/{name}", PurePath(name).suffix, body) for name, body in bodies.items())]


def _route(path: str, suffix: str, body: bytes, **headers: str) -> Route:
    headers |= _HEADERS | {"ETag": f'W/"{hashlib.sha256(body).hexdigest()[:16]}"'}

    async def serve(request: Request) -> Response:
        if request.headers.get("If-None-Match") == headers["ETag"]:
            return Response(status_code=304, headers=headers)
        return Response(body, headers=headers, media_type=_MEDIA_TYPES[suffix])

    return Route(path, serve)

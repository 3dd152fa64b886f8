"""How the page's files are served."""

import re

import httpx
from starlette.applications import Starlette

from guardian import page


async def test_every_file_that_is_referred_to_is_served_with_the_policy_and_revalidated():
    transport = httpx.ASGITransport(Starlette(routes=page.routes()))
    async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
        found, waiting = set(), {"/"}
        while waiting:
            found.add(path := waiting.pop())
            answer = await client.get(path)
            assert answer.status_code == 200, path
            assert "default-src 'none'" in answer.headers["Content-Security-Policy"]
            assert "unsafe" not in answer.headers["Content-Security-Policy"]
            assert (
                await client.get(path, headers={"If-None-Match": answer.headers["ETag"]})
            ).status_code == 304
            waiting |= {
                f"/assets/{name}" for name in re.findall(r'"(?:assets|\.)/([\w.]+)"', answer.text)
            } - found

        assert found == {route.path for route in page.routes()}
        assert (await client.post("/")).status_code == 405
        assert (await client.get("/assets/..%2F__init__.py")).status_code == 404

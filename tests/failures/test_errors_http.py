"""What HTTP clients raise against real servers."""

import asyncio
import functools
import socket
import ssl
import urllib.request

import pytest

from tests.failures.stubs import SHORT, closed_url, http_server, no_proxy, overloaded_port, says  # noqa: F401
from tests.services import certificates


@functools.cache
def default_tls():
    return ssl.create_default_context()


def with_httpx(url, timeout=30, tls=None):
    import httpx

    httpx.get(url, timeout=timeout, verify=tls or default_tls()).raise_for_status()


def with_async_httpx(url, timeout=30, tls=None):
    import httpx

    async def get():
        async with httpx.AsyncClient(timeout=timeout, verify=tls or default_tls()) as client:
            (await client.get(url)).raise_for_status()

    asyncio.run(get())


def with_aiohttp(url, timeout=30, tls=None):
    import aiohttp

    async def get():
        limits = aiohttp.ClientTimeout(sock_connect=timeout, sock_read=timeout)
        async with aiohttp.ClientSession(timeout=limits, raise_for_status=True) as session:
            await (await session.get(url, ssl=tls or True)).read()

    asyncio.run(get())


def with_requests(url, timeout=30):
    import requests

    requests.get(url, timeout=timeout).raise_for_status()


def with_urllib(url, timeout=30, tls=None):
    with urllib.request.urlopen(url, timeout=timeout, context=tls or default_tls()) as response:
        response.read()


@pytest.fixture(params=[with_httpx, with_async_httpx, with_aiohttp, with_requests, with_urllib])
def get(request):
    return request.param


@pytest.fixture(scope="module")
def url():
    with http_server() as url:
        yield url


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tls")
    certificates.write(folder)
    return folder


@pytest.fixture(scope="module")
def tls_url(keys):
    with http_server(certificate=(keys / "broker.crt", keys / "broker.key")) as url:
        yield url


@pytest.mark.parametrize(
    ("fault", "paths"),
    [
        ("downstream", "429 502 503 504 hangs-up resets half-then-hangs-up chunk-then-hangs-up"),
        ("record", "400 404 409 413 422"),
        ("unknown", "401 403 408 500 501"),
    ],
)
def test_responses(get, url, fault, paths):
    for path in paths.split():
        with says(fault):
            get(f"{url}/{path}")


@pytest.mark.parametrize("path", ["silent", "half-then-silent"])
def test_a_read_timeout(get, url, path):
    with says("unknown"):
        get(f"{url}/{path}", SHORT)


@pytest.mark.parametrize("get", [with_httpx, with_async_httpx, with_aiohttp, with_urllib])
def test_a_read_timeout_over_tls(get, tls_url, keys):
    with says("unknown"):
        get(f"{tls_url}/silent", 0.6, ssl.create_default_context(cafile=keys / "ca.pem"))


def test_a_stopped_server(get):
    with http_server() as url:
        get(f"{url}/200")
    with says("downstream"):
        get(f"{url}/200")


def test_a_connect_timeout(get):
    with overloaded_port() as port, says("downstream"):
        get(f"http://127.0.0.1:{port}", SHORT)


def test_a_name_that_does_not_resolve(get, monkeypatch):
    import aiohttp

    def fail(*_, **__):
        raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")

    monkeypatch.setattr(socket, "getaddrinfo", fail)
    monkeypatch.setattr("aiohttp.connector.DefaultResolver", aiohttp.ThreadedResolver)
    with says("downstream"):
        get(closed_url().replace("127.0.0.1", "localhost"))


def test_an_untrusted_certificate(get, tls_url):
    with says("downstream"):
        get(f"{tls_url}/200")


def test_aiohttps_own_400_for_a_response_that_is_not_http(url):
    with says("unknown") as caught:
        with_aiohttp(f"{url}/not-http")
    assert caught.value.status in (400, 0)  # 0 in aiohttp 3.10


async def test_an_error_page_read_as_json_does_not_blame_the_record(url):
    import aiohttp
    import httpx
    import requests

    for client in (httpx, requests):
        with says("unknown"):
            client.get(f"{url}/error-page").json()
    async with aiohttp.ClientSession() as session:
        with says("unknown"):
            await (await session.get(f"{url}/error-page")).json()


async def test_full_pools(url):
    import aiohttp
    import httpx
    import urllib3

    busy = f"{url}/half-then-silent"
    limits = {"limits": httpx.Limits(max_connections=1), "timeout": httpx.Timeout(30, pool=SHORT)}
    with httpx.Client(**limits) as client, client.stream("GET", busy), says("downstream"):
        client.get(busy)

    pool = urllib3.connection_from_url(url, maxsize=1, block=True)
    with pool, pool.request("GET", "/half-then-silent", preload_content=False), says("downstream"):
        pool.request("GET", "/200", pool_timeout=SHORT)

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1)) as session, session.get(busy):
        with says("downstream"):
            await session.get(busy, timeout=aiohttp.ClientTimeout(connect=SHORT))


@pytest.mark.parametrize(("status", "fault"), [(503, "downstream"), (500, "unknown")])
def test_requests_running_out_of_its_own_retries(url, status, fault):
    import requests
    from requests.adapters import HTTPAdapter, Retry

    with requests.Session() as session, says(fault):
        session.mount("http://", HTTPAdapter(max_retries=Retry(1, status_forcelist=[status])))
        session.get(f"{url}/{status}")


async def test_a_refused_connection_in_a_task_group():
    with says("downstream"):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(asyncio.open_connection(*closed_url().removeprefix("http://").split(":")))

"""What grpcio raises against a real server."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.failures.stubs import SHORT, says
from tests.services.ports import free_port

OPTIONS = [("grpc.enable_http_proxy", 0)]


@pytest.fixture
def server():
    """It fails with the code that the request names."""
    import grpc

    def answer(request, context):
        if request == b"silent":
            ended = threading.Event()
            if context.add_callback(ended.set):
                ended.wait()
        elif request != b"OK":
            context.abort(grpc.StatusCode[request.decode()], "as requested")
        return b""

    handler = grpc.method_handlers_generic_handler(
        "Stub", {"Call": grpc.unary_unary_rpc_method_handler(answer)}
    )
    with ThreadPoolExecutor(2) as threads:
        server = grpc.server(threads, [handler], options=[("grpc.max_receive_message_length", 1000)])
        server.address = f"127.0.0.1:{free_port()}"
        server.add_insecure_port(server.address)
        server.start()
        yield server
        server.stop(None).wait()


@pytest.fixture(params=["sync", "aio"])
def call(request, server):
    import grpc

    def call(message, timeout=30):
        with grpc.insecure_channel(server.address, OPTIONS) as channel:
            channel.unary_unary("/Stub/Call")(message, timeout=timeout)

    async def call_async(message, timeout=30):
        async with grpc.aio.insecure_channel(server.address, OPTIONS) as channel:
            await channel.unary_unary("/Stub/Call")(message, timeout=timeout)

    return call if request.param == "sync" else lambda *arguments: asyncio.run(call_async(*arguments))


def test_codes(call):
    for fault, codes in {
        "downstream": b"UNAVAILABLE",
        "record": b"INVALID_ARGUMENT NOT_FOUND ALREADY_EXISTS OUT_OF_RANGE",
        "unknown": b"INTERNAL UNKNOWN UNAUTHENTICATED PERMISSION_DENIED UNIMPLEMENTED RESOURCE_EXHAUSTED",
    }.items():
        for code in codes.split():
            with says(fault) as caught:
                call(code)
            assert caught.value.code().name == code.decode()


def test_a_deadline(call):
    with says("unknown"):
        call(b"silent", SHORT)


def test_a_message_that_is_too_large_is_no_outage(call):
    with says("unknown"):
        call(b"x" * 2000)


def test_a_stopped_server(call, server):
    call(b"OK")
    server.stop(None).wait()
    with says("downstream"):
        call(b"OK")

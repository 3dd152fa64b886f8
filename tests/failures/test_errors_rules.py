"""How chains, groups and standard errors are read."""

import asyncio
import errno
import gzip
import http
import io
import json
import ssl
import struct
import sys
import urllib.error
import zlib
from decimal import Decimal
from xml.dom import minidom
from xml.etree import ElementTree

import pytest

from guardian import ConfigError, NeverRetry, Pool, RetryAfter
from guardian.consume.failures.classify import causes, classify, leaves
from tests.failures.stubs import says
from tests.services import processes


class BillingDown(Exception):
    pass


def own(base=Exception, **attributes):
    return type("Own", (base,), attributes)()


def caused(error, cause):
    error.__cause__ = cause
    return error


def during(error, context, suppressed=False):
    error.__context__, error.__suppress_context__ = context, suppressed
    return error


def group(*members):
    return BaseExceptionGroup("several", members)


CASES = {
    "downstream": [
        ConnectionResetError(),
        OSError(errno.EHOSTUNREACH, "No route to host"),
        OSError(errno.ETIMEDOUT, "Connection timed out"),
        OSError(errno.ENOSPC, "No space left on device"),
        ssl.SSLCertVerificationError(),
        RetryAfter(1),
        own(ConnectionError),
        own(status=503),
        own(status_code=http.HTTPStatus.TOO_MANY_REQUESTS),
        own(ValueError, status_code=502),
        caused(BillingDown(), ConnectionError()),
        caused(ValueError(), ConnectionError()),
        caused(ConnectionError(), ValueError()),
        BillingDown("failed", ConnectionError()),
        during(KeyError(), ConnectionError()),
        group(KeyError(), BillingDown(), group(caused(BillingDown(), ConnectionError()))),
    ],
    "record": [
        KeyError("id"),
        IndexError(),
        TypeError(),
        AttributeError(),
        ZeroDivisionError(),
        AssertionError(),
        NeverRetry(),
        own(ValueError),
        own(status=422),
        caused(BillingDown(), KeyError()),
        caused(ValueError(), BillingDown()),
        during(ValueError(), KeyError()),
        during(ValueError(), ConnectionError(), suppressed=True),
        group(KeyError(), group(ValueError())),
    ],
    "unknown": [
        BillingDown(),
        RuntimeError(),
        NameError(),
        TimeoutError(),
        EOFError(),
        OSError("failed"),
        FileNotFoundError(errno.ENOENT, "No such file"),
        SystemExit(ValueError()),
        asyncio.CancelledError(),
        caused(ConfigError("no such setting"), KeyError()),
        *[own(ValueError, status=status) for status in (401, 403, 408, 500)],
        *[own(status=status) for status in (200, 7, True, "503", None)],
        type("ConnectionError", (Exception,), {})(),
        during(BillingDown(), KeyError()),
        during(BillingDown(), ConnectionError(), suppressed=True),
        during(ValueError(), TimeoutError()),
        caused(ValueError(), TimeoutError()),
        during(TimeoutError(), ssl.SSLWantReadError()),
        group(KeyError(), BillingDown()),
    ],
}


@pytest.mark.parametrize(("fault", "error"), [(fault, error) for fault in CASES for error in CASES[fault]])
def test_what_an_error_says(fault, error):
    assert classify(error) == fault


def test_leaves_flattens_groups_and_follows_no_cause():
    first, second = caused(KeyError(), OSError()), ValueError()
    assert leaves(first) == [first]
    assert leaves(group(first, group(second))) == [first, second]


def test_causes_are_the_explicit_ones_outermost_first():
    reason = during(OSError(), KeyError())
    member = urllib.error.URLError(reason)
    several = group(member)
    error = caused(BillingDown(), several)
    assert causes(error) == [error, several, member, reason]


def test_cycles_end():
    first, second = BillingDown(), KeyError()
    first.__cause__, second.__cause__ = second, first
    assert causes(first) == [first, second]
    assert classify(first) == "record"


def test_an_error_too_large_to_read_is_unknown():
    chain = nested = ConnectionError()
    for _ in range(3000):
        chain, nested = caused(KeyError(), chain), group(nested)
    wide = group(*[KeyError() for _ in range(3000)], ConnectionError())
    for error in (chain, nested, wide):
        assert classify(error) == "unknown"
        assert 1 <= len(leaves(error)) <= len(causes(error)) < 3000


def test_an_error_whose_attributes_raise_is_still_read():
    def fail(*_):
        raise SystemExit

    for base, fault in [(Exception, "unknown"), (KeyError, "record"), (OSError, "unknown")]:
        error = own(base, __getattribute__=fail, __str__=fail, __eq__=fail, __bool__=fail)
        found = classify(error), len(causes(error)), len(leaves(error))
        assert found == (fault, 1, 1)


def test_guardians_pool_timing_out():
    pool = Pool(1, max_wait="10ms")
    with pool, says("downstream"), pool:
        pass


def test_standard_decoders():
    for decode in [
        json.loads,
        bytes.decode,
        zlib.decompress,
        gzip.decompress,
        lambda _: gzip.decompress(gzip.compress(b"cut short")[:-9]),
        struct.Struct(">q").unpack,
        ElementTree.fromstring,
        minidom.parseString,
        lambda data: Decimal(repr(data)),
    ]:
        with says("record"):
            decode(b"\xffgarbage!!")


def test_validators_and_other_decoders():
    import jsonschema
    import marshmallow
    import pydantic
    import yaml
    from google.protobuf.timestamp_pb2 import Timestamp

    for decode in [
        pydantic.TypeAdapter(int).validate_json,
        lambda data: jsonschema.validate(data, {"type": "integer"}),
        marshmallow.Schema().load,
        yaml.safe_load,
        Timestamp.FromString,
    ]:
        with says("record"):
            decode(b"\xffgarbage")


@pytest.mark.parametrize("data", [b"", b"\xff", b"\x7e", b"\x02\x7eshort", b"\x02\x02\xff", b"\x02\x01"])
def test_fastavro_on_garbage(data):
    import fastavro

    fields = [{"name": "name", "type": ["null", "string"]}, {"name": "price", "type": "double"}]
    with says("record"):
        fastavro.schemaless_reader(io.BytesIO(data), {"type": "record", "name": "Item", "fields": fields})


def test_no_library_is_imported():
    script = """
import sys
before = set(sys.modules)
from guardian.consume.failures.classify import causes, classify, leaves
error = ExceptionGroup("several", [KeyError(), OSError(111, "refused"), TimeoutError(), Exception()])
classify(error), causes(error), leaves(error)
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""
    assert processes.run([sys.executable, "-c", script]).stdout.split() == ["guardian"]

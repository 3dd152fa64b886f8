"""Guardian keeps Kafka events fresh.

Names are imported on first use, so that a program loads only the part that it needs.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from guardian.app import App as App
    from guardian.codecs.avro.codec import Avro as Avro
    from guardian.codecs.json_schema.codec import JSONSchema as JSONSchema
    from guardian.codecs.protobuf.codec import Protobuf as Protobuf
    from guardian.consume.monitoring.tracing import Tracing as Tracing
    from guardian.consume.record import Record as Record
    from guardian.errors import ConfigError as ConfigError
    from guardian.errors import GuardianError as GuardianError
    from guardian.pools.pool import Pool as Pool
    from guardian.pools.pool import PoolTimeout as PoolTimeout
    from guardian.produce.async_producer import AsyncProducer as AsyncProducer
    from guardian.produce.buffer import Buffer as Buffer
    from guardian.produce.producer import Producer as Producer
    from guardian.produce.throttle.throttle import Throttle as Throttle
    from guardian.produce.throttle.throttle import Throttled as Throttled
    from guardian.produce.web.admission import Admission as Admission
    from guardian.produce.web.asgi import ASGIMiddleware as ASGIMiddleware
    from guardian.produce.web.routes import Request as Request
    from guardian.produce.web.routes import Route as Route
    from guardian.produce.web.wsgi import WSGIMiddleware as WSGIMiddleware
    from guardian.retry import NeverRetry as NeverRetry
    from guardian.retry import RetryAfter as RetryAfter
    from guardian.wire.signals import Priority as Priority
else:
    _HOMES = {
        "App": "app",
        "Avro": "codecs.avro.codec",
        "JSONSchema": "codecs.json_schema.codec",
        "Protobuf": "codecs.protobuf.codec",
        "Tracing": "consume.monitoring.tracing",
        "NeverRetry": "retry",
        "RetryAfter": "retry",
        "Record": "consume.record",
        "ConfigError": "errors",
        "GuardianError": "errors",
        "Pool": "pools.pool",
        "PoolTimeout": "pools.pool",
        "AsyncProducer": "produce.async_producer",
        "Buffer": "produce.buffer",
        "Producer": "produce.producer",
        "Throttle": "produce.throttle.throttle",
        "Throttled": "produce.throttle.throttle",
        "Admission": "produce.web.admission",
        "ASGIMiddleware": "produce.web.asgi",
        "Request": "produce.web.routes",
        "Route": "produce.web.routes",
        "WSGIMiddleware": "produce.web.wsgi",
        "Priority": "wire.signals",
    }
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'guardian' has no attribute {name!r}")
        globals()[name] = value = getattr(importlib.import_module(f"guardian.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__

import asyncio
import json
import time

from benchmarks.consumer.programs.probe import extras, mark_handled, setup
from guardian import App, Record


async def sleep(record: Record) -> None:
    await asyncio.sleep(setup.sleep)
    mark_handled(record.value[:4])


async def forward(record: Record) -> None:
    await asyncio.sleep(setup.sleep)
    app.produce(setup.output_topic, record.value, record.key)
    mark_handled(record.value[:4])


async def sleep_for_batch(records: list[Record]) -> None:
    await asyncio.sleep(setup.sleep)
    for record in records:
        mark_handled(record.value[:4])


def sleep_blocking(record: Record) -> None:
    time.sleep(setup.sleep)
    mark_handled(record.value[:4])


async def store_orders(records: list[Record]) -> None:
    await orders.store([record.value for record in records])


async def call_server(record: Record) -> None:
    await http_call.handle(record.value)


def count_bytes(statistics: str) -> None:
    extras["fetched_bytes"] = json.loads(statistics)["rx_bytes"]


kafka = {"bootstrap.servers": setup.bootstrap}
if setup.max_in_flight:
    kafka |= {"statistics.interval.ms": 100, "stats_cb": count_bytes}
app = App(setup.group, kafka=kafka, exactly_once=setup.exactly_once)
options = {
    name: value for name in ("concurrency", "batch", "max_in_flight") if (value := getattr(setup, name))
}

if setup.tracing:
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.sampling import ParentBasedTraceIdRatio

    from guardian import Tracing

    app.add_middleware(Tracing(TracerProvider(ParentBasedTraceIdRatio(0))))

# A workload imports only its own client library, so that the others add nothing to its memory.
if setup.handler == "postgres":
    from benchmarks.consumer.programs import orders

    app.on_startup(orders.connect)
    app.handler(setup.topic, decode=orders.Order, **options)(store_orders)
elif setup.handler == "http":
    from benchmarks.consumer.programs import http_call

    app.on_startup(http_call.connect)
    app.handler(setup.topic, **options)(call_server)
elif setup.outputs:
    app.handler(setup.topic, **options)(forward)
elif setup.handler == "blocking sleep":
    app.handler(setup.topic, **options)(sleep_blocking)
else:
    app.handler(setup.topic, **options)(sleep_for_batch if setup.batch else sleep)

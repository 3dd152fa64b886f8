import time

import uvloop
from quixstreams import Application
from quixstreams.sinks import BatchingSink, SinkBatch

from benchmarks.consumer.programs.probe import mark_handled, setup

if setup.handler != "sleep":
    from benchmarks.consumer.programs import http_call, work


class Sink(BatchingSink):
    """Quix commits once `write` has returned. It has no event loop, so the sink brings one."""

    def __init__(self) -> None:
        super().__init__()
        self._handle = work.handle_concurrently if setup.variant == "concurrent" else work.handle
        self._loop = uvloop.new_event_loop()
        self._loop.run_until_complete(work.connect())

    def write(self, batch: SinkBatch) -> None:
        self._loop.run_until_complete(self._handle([item.value for item in batch]))


def do_nothing(value: bytes) -> None:
    mark_handled(value[:4])


def forward(value: bytes) -> None:
    time.sleep(setup.sleep)
    mark_handled(value[:4])


app = Application(
    setup.bootstrap,  # with an address of its own, it does not look for Quix Cloud
    consumer_group=setup.group,
    processing_guarantee="exactly-once" if setup.exactly_once else "at-least-once",
    auto_offset_reset="earliest",
    auto_create_topics=False,
    loglevel="WARNING",
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
    # A sink's backlog is a multiple of this, or its last records would wait 5 s for the commit interval.
    commit_every=5000 if setup.variant else 0,
)
values = app.dataframe(app.topic(setup.topic, key_deserializer="bytes", value_deserializer="bytes"))
if setup.variant:
    values.sink(Sink())
elif setup.outputs:
    values.update(forward).to_topic(
        app.topic(setup.output_topic, key_serializer="bytes", value_serializer="bytes")
    )
else:
    values.update(http_call.handle_blocking if setup.handler == "http" else do_nothing)
app.run()

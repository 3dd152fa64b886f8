import time

from quixstreams import Application

from benchmarks.consumer.contestants.probe import note, setup


def handle(value: bytes) -> None:
    if setup.work:
        time.sleep(setup.work)
    note(value[:4])


app = Application(
    setup.bootstrap,  # with an address of its own, it does not look for Quix Cloud
    consumer_group=setup.group,
    auto_offset_reset="earliest",
    auto_create_topics=False,
    loglevel="WARNING",
    consumer_extra_config={"fetch.queue.backoff.ms": 10},
)
app.dataframe(app.topic(setup.topic, key_deserializer="bytes", value_deserializer="bytes")).update(handle)
app.run()

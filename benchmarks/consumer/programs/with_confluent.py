from confluent_kafka import Consumer

from benchmarks.consumer.programs.probe import mark_handled, setup

consumer = Consumer(
    {
        "bootstrap.servers": setup.bootstrap,
        "group.id": setup.group,
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": 10,
    }
)
consumer.subscribe([setup.topic])
while True:
    message = consumer.poll(1)
    if message is not None and not message.error():
        mark_handled(message.value()[:4])

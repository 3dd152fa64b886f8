from confluent_kafka import Consumer

from benchmarks.consumer.contestants.probe import note, setup


def main() -> None:
    consumer = Consumer(
        {
            "bootstrap.servers": setup.bootstrap,
            "group.id": setup.group,
            "auto.offset.reset": "earliest",
            "fetch.queue.backoff.ms": 10,
        }
    )
    consumer.subscribe([setup.topic])
    while setup.variant == "consume":
        for message in consumer.consume(1000, 0.1):
            if not message.error():
                note(message.value()[:4])
    while True:
        message = consumer.poll(1)
        if message is not None and not message.error():
            note(message.value()[:4])


main()

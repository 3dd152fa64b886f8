import time
from typing import Any

from arroyo import Message, Topic
from arroyo.backends.kafka import KafkaConsumer, KafkaPayload, build_kafka_consumer_configuration
from arroyo.processing import StreamProcessor
from arroyo.processing.strategies import CommitOffsets, ProcessingStrategyFactory, RunTask, RunTaskInThreads

from benchmarks.consumer.contestants.probe import note, setup


def no_work(message: Message[KafkaPayload]) -> None:
    note(message.payload.value[:4])


def some_work(message: Message[KafkaPayload]) -> None:
    time.sleep(setup.work)
    note(message.payload.value[:4])


class Factory(ProcessingStrategyFactory[KafkaPayload]):
    def create_with_partitions(self, commit: Any, partitions: Any) -> Any:
        if setup.work:
            return RunTaskInThreads(
                some_work, setup.concurrency, 10 * setup.concurrency, CommitOffsets(commit)
            )
        return RunTask(no_work, CommitOffsets(commit))


config = build_kafka_consumer_configuration({}, setup.group, "earliest", bootstrap_servers=[setup.bootstrap])
StreamProcessor(KafkaConsumer(config | {"fetch.queue.backoff.ms": 10}), Topic(setup.topic), Factory()).run()

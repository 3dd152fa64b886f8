from typing import Any

from arroyo import Message, Topic
from arroyo.backends.kafka import KafkaConsumer, KafkaPayload, build_kafka_consumer_configuration
from arroyo.processing import StreamProcessor
from arroyo.processing.strategies import CommitOffsets, ProcessingStrategyFactory, RunTaskInThreads

from benchmarks.consumer.programs import http_call
from benchmarks.consumer.programs.probe import setup


def call_server(message: Message[KafkaPayload]) -> None:
    http_call.handle_blocking(message.payload.value)


class Factory(ProcessingStrategyFactory[KafkaPayload]):
    def create_with_partitions(self, commit: Any, partitions: Any) -> Any:
        return RunTaskInThreads(call_server, setup.concurrency, 10 * setup.concurrency, CommitOffsets(commit))


config = build_kafka_consumer_configuration({}, setup.group, "earliest", bootstrap_servers=[setup.bootstrap])
StreamProcessor(KafkaConsumer(config | {"fetch.queue.backoff.ms": 10}), Topic(setup.topic), Factory()).run()

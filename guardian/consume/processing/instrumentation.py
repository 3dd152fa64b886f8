"""Where tracing joins a handler. One without it has plain workers and the plain writer, and pays nothing."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from guardian.consume.handler import Handler
from guardian.consume.middleware import BuiltInMiddleware
from guardian.consume.processing.outputs import OutputWriter
from guardian.consume.processing.worker import Worker

MakeWorker = Callable[..., Worker]  # It takes the arguments of `Worker`.


class Instrumentation(BuiltInMiddleware, ABC):
    @abstractmethod
    def instrument(
        self, handler: Handler, group: str, writer: OutputWriter
    ) -> tuple[MakeWorker, OutputWriter]:
        """What makes this handler's workers, and what writes its outputs and dead letters."""


def instrumented(handler: Handler, group: str, writer: OutputWriter) -> tuple[MakeWorker, OutputWriter]:
    for each in handler.middleware:
        if isinstance(each, Instrumentation):
            return each.instrument(handler, group, writer)
    return Worker, writer

"""`App`: declares handlers, and joins the consumer to the producer that carries their outputs."""

import asyncio
import contextlib
import dataclasses
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeVar, Unpack, overload

from guardian.clock import Clock
from guardian.codecs.hints import Undefined
from guardian.codecs.plain import Encoder, encoded
from guardian.consume import hooks, log
from guardian.consume.annotations import Annotation
from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.group.settings import check_for_transactions, consumer_settings
from guardian.consume.group.transactional_writer import TransactionalWriter
from guardian.consume.group.writer import KafkaWriter
from guardian.consume.handler import CommonOptions, Handler, HandlerOptions, Topic, declare, with_decoders
from guardian.consume.middleware import Middleware, name_of, takes
from guardian.consume.middleware import check as check_middleware
from guardian.consume.monitoring import status
from guardian.consume.monitoring.metrics import metrics
from guardian.consume.monitoring.publishing import StatusPublisher
from guardian.consume.processing import outputs
from guardian.consume.record import Record
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection, normalized, with_environment
from guardian.logs import describe
from guardian.produce.async_producer import AsyncProducer
from guardian.produce.throttle.throttle import Throttle
from guardian.threads import ThreadPool
from guardian.wire.signals import Priority

Function = TypeVar("Function", bound=Callable[..., Any])
TakesRecord = TypeVar("TakesRecord", bound=Callable[[Record], object])
TakesBatch = TypeVar("TakesBatch", bound=Callable[[list[Record]], object])
TakesNothing = TypeVar("TakesNothing", bound=Callable[[], object])
TakesDeadLetter = TypeVar("TakesDeadLetter", bound=Callable[[Record, Any], object])


class App:
    """A consumer group's handlers.

    `kafka` takes any librdkafka property for the consumer, and `producer` those for `produce`, which
    inherits the address and authentication. A stop takes at most `grace`. With `exactly_once`, outputs, dead letters
    and offsets are committed together, in Kafka transactions. `clock` is for Guardian's own tests.
    """

    def __init__(
        self,
        group: str,
        *,
        kafka: Mapping[str, Any] | None = None,
        producer: Mapping[str, Any] | None = None,
        grace: Duration = 25,
        exactly_once: bool = False,
        clock: Clock = time.monotonic,
    ) -> None:
        if not isinstance(group, str) or not group.strip():
            raise ConfigError(f"an app needs the name of its consumer group, not {group!r}")
        self.group = group
        self.kafka = normalized(kafka or {})
        self.producer = normalized(producer or {})
        self.grace = checked_grace(grace)
        if not isinstance(exactly_once, bool):
            raise ConfigError(f"exactly_once is True or False, not {exactly_once!r}")
        self.exactly_once = exactly_once
        self._check_settings(self.kafka)
        self.clock = clock
        self.handlers: list[Handler] = []
        self._for_all_handlers: dict[str, Any] = {}  # Fields of `Handler`.
        self._undefined: dict[str, tuple[HandlerOptions, Annotation]] = {}  # By handler, until the start.
        self._hooks: list[hooks.Hook] = []
        self._status = status.StatusSnapshot(group)

    @overload
    def handler(
        self, *topics: Topic, batch: None = None, **options: Unpack[CommonOptions]
    ) -> Callable[[TakesRecord], TakesRecord]: ...

    @overload
    def handler(
        self, *topics: Topic, batch: int, **options: Unpack[CommonOptions]
    ) -> Callable[[TakesBatch], TakesBatch]: ...

    def handler(self, *topics: Topic, **options: Unpack[HandlerOptions]) -> Callable[[Any], Any]:
        """Give the records of these topics to the decorated function. A plain `def` runs on threads.

        Its annotation, such as `Record[Order]` or with `batch` `list[Record[Order]]`, chooses the decoder.
        """
        if any(map(callable, topics)):
            raise ConfigError('name a topic, as in @app.handler("orders")')

        def register(function: Function) -> Function:
            new = declare(function, topics, options)
            for old in self.handlers:
                if shared := set(old.topics) & set(new.topics):
                    raise ConfigError(
                        f"{old.name} and {new.name} both handle {shared.pop()}; "
                        "a group reads a record once, so give the second handler an App of its own"
                    )
                if old.name == new.name:
                    raise ConfigError(f"two handlers are called {new.name}; give one of them another name=")
            annotation = Annotation(function)
            try:
                new = with_decoders(new, options, annotation)
            except Undefined:
                self._undefined[new.name] = options, annotation
            self.handlers.append(dataclasses.replace(new, **self._for_all_handlers))
            return function

        return register

    def middleware(self, function: Function) -> Function:
        """`add_middleware`, as a decorator."""
        self.add_middleware(function)
        return function

    def add_middleware(self, middleware: Middleware) -> None:
        """Run `async def middleware(record, call_next)` around every call of every handler.

        `await call_next(record)` decodes the record, runs the handler and waits until its outputs are
        acknowledged. For a batch handler, `record` is the list. The first one added is the outermost.
        """
        check_middleware(middleware)
        self._add_to_handlers("middleware", middleware)

    def on_dead_letter(self, hook: TakesDeadLetter) -> TakesDeadLetter:
        """Call `hook(record, error)`, async or plain, once a dead letter is stored. Its key and value are bytes."""
        if not takes(hook, 2):
            raise ConfigError(f"{name_of(hook)} must take two arguments: the record, and the error")
        if hooks.yields(hook):
            raise ConfigError(f"{name_of(hook)} has a yield, so it would never run")
        self._add_to_handlers("on_dead_letter", hook)
        return hook

    def dead_letter_on(self, name: str) -> None:
        """What `guardian run --dead-letter-on` does: errors of the class with this name always spend attempts."""
        if not all(part.isidentifier() for part in name.split(".")):
            raise ConfigError(f"{name!r} is not the name of an exception class, such as KeyError")
        self._add_to_handlers("dead_letter_names", name.rpartition(".")[2])

    def on_startup(self, hook: TakesNothing) -> TakesNothing:
        """Call `hook`, async or plain, before the first record. What follows its `yield` runs at shutdown."""
        self._hooks.append(hooks.declare(hook, at_startup=True))
        return hook

    def on_shutdown(self, hook: TakesNothing) -> TakesNothing:
        """Call `hook` after the last commit. Shutdown hooks run in reverse order."""
        self._hooks.append(hooks.declare(hook, at_startup=False))
        return hook

    def produce(
        self,
        topic: str,
        value: object = None,
        key: object = None,
        *,
        encode: Encoder | None = None,
        encode_key: Encoder | None = None,
        headers: Mapping[str, str | bytes | None] | Sequence[tuple[str, str | bytes | None]] = (),
        partition: int = -1,
        priority: Priority = "normal",
    ) -> outputs.Queued:
        """From a handler: send a record if this call succeeds. The input is finished once that is acknowledged.

        Without an encoder, bytes and text go as they are, a Protobuf message is serialized, and the rest is JSON.
        """
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        fields = [(name, outputs.as_bytes(content, "header")) for name, content in pairs]
        value, key = encoded(value, encode, "value", fields), encoded(key, encode_key, "key", fields)
        return outputs.queue(outputs.Output(topic, value, key, fields, partition, priority))

    def status(self) -> status.Status:
        """What `/status` shows, with `live` and `ready` for probes. Any thread may ask."""
        return self._status.read(time.monotonic())

    async def serve(self, stop: asyncio.Event, kafka: Settings | None = None) -> None:
        """Consume until `stop` is set or this is cancelled. `kafka` overrides the app's own properties."""
        async with self.connected(kafka) as consumer:
            await consumer.run(stop)

    @contextlib.asynccontextmanager
    async def running(self, kafka: Settings | None = None) -> AsyncIterator[None]:
        """Consume in the background for the length of the block, such as a web application's lifespan.

        The block does not wait for Kafka. While that cannot be used, the log and `status` say why.
        """
        stop = asyncio.Event()

        def ended(task: "asyncio.Task[None]") -> None:
            if not stop.is_set() and not task.cancelled() and (error := task.exception()):
                log.critical("the consumer has stopped: %s", describe(error))

        async with self.connected(kafka, wait=False) as consumer:
            task = asyncio.create_task(consumer.run(stop))
            task.add_done_callback(ended)
            try:
                yield
            finally:
                stop.set()
                await task

    def check(self) -> None:
        """Raise `ConfigError` if the app cannot start. This reads the types that were defined after their handler."""
        if not self.handlers:
            raise ConfigError(
                f'the app of group {self.group} has no handler; add one with @app.handler("topic")'
            )
        self.handlers = [
            with_decoders(each, *self._undefined[each.name]) if each.name in self._undefined else each
            for each in self.handlers
        ]
        self._undefined.clear()

    def hooks(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Run the start-up hooks, and after the block the shutdown hooks."""
        return hooks.running(self._hooks)

    @contextlib.asynccontextmanager
    async def connected(
        self,
        kafka: Settings | None,
        make_consumer: Callable[..., GroupConsumer] = GroupConsumer,
        *,
        wait: bool = True,
    ) -> AsyncIterator[GroupConsumer]:
        """Connect, run the hooks, and give a consumer that is ready to run. Everything is closed after the block.

        With `wait`, a cluster that cannot be used is an error.
        """
        settings = with_environment(self.kafka) | normalized(kafka or {})
        self._check_settings(settings)
        self.check()
        async with contextlib.AsyncExitStack() as stack:
            self._status.clear("starting")
            stack.callback(self._status.clear, "stopped")
            if wait:
                await _reach(settings)
            else:
                clients.prepared(settings)  # A wrong property still fails the start, and before any hook.
            await stack.enter_async_context(self.hooks())
            admin = clients.admin(connection(settings))
            parts = admin, settings, self.producer, self.group, AsyncProducer
            writer = TransactionalWriter(*parts, Throttle) if self.exactly_once else KafkaWriter(*parts)
            stack.push_async_callback(writer.close)
            consumer = make_consumer(
                self.handlers, writer, admin, settings, self.group, self.grace, self.clock
            )
            stack.push_async_callback(consumer.engine.close)
            metrics.apps.append(self.status)
            stack.callback(metrics.apps.remove, self.status)
            publisher = StatusPublisher(self._status, self.group)
            stack.callback(asyncio.create_task(publisher.publish(consumer)).cancel)
            if not wait:
                stack.callback(asyncio.create_task(publisher.probe(lambda: _reach(settings))).cancel)
            yield consumer

    def _check_settings(self, kafka: Settings) -> None:
        consumer_settings(kafka, self.group, 0)
        if self.exactly_once:
            check_for_transactions(kafka, self.producer)

    def _add_to_handlers(self, field: str, value: object) -> None:
        self._for_all_handlers[field] = (*self._for_all_handlers.get(field, ()), value)
        self.handlers = [dataclasses.replace(each, **self._for_all_handlers) for each in self.handlers]


async def _reach(settings: Settings) -> None:
    with contextlib.closing(ThreadPool(1, "guardian-start")) as thread:
        await thread.call(clients.reach, settings)


def checked_grace(grace: Duration) -> float:
    if (checked := seconds(grace, "grace")) < 1:
        raise ConfigError("grace must be at least 1s, to leave time for the last commit")
    return checked

"""`App`: declares handlers, and joins the consumer to the producer that carries their outputs."""

import asyncio
import contextlib
import inspect
import time
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from typing import Any, TypeVar, Unpack

from guardian.consume.group.consumer import GroupConsumer
from guardian.consume.group.producer import KafkaWriter
from guardian.consume.group.settings import consumer_settings
from guardian.consume.handler import Handler, Options, Topic, declare
from guardian.consume.log import describe, log
from guardian.consume.monitoring import status
from guardian.consume.monitoring.metrics import metrics
from guardian.consume.processing import outputs
from guardian.durations import Duration, seconds
from guardian.errors import ConfigError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection, normalized, with_environment
from guardian.produce.async_producer import AsyncProducer
from guardian.threads import ThreadPool
from guardian.wire.signals import Priority

Function = TypeVar("Function", bound=Callable[..., Any])

_STATUS_EVERY = 0.25


class App:
    """A consumer group's handlers.

    `kafka` takes any librdkafka property for the consumer, and `producer` those for `produce`, which
    inherits the address and authentication. A stop takes at most `grace`.
    """

    def __init__(
        self,
        group: str,
        *,
        kafka: Mapping[str, Any] | None = None,
        producer: Mapping[str, Any] | None = None,
        grace: Duration = 25,
    ) -> None:
        if not isinstance(group, str) or not group.strip():
            raise ConfigError(f"an app needs the name of its consumer group, not {group!r}")
        self.group = group
        self.kafka = normalized(kafka or {})
        self.producer = normalized(producer or {})
        self.grace = checked_grace(grace)
        consumer_settings(self.kafka, group, 0)
        self.handlers: list[Handler] = []
        self._startup: list[Callable[[], Any]] = []
        self._shutdown: list[Callable[[], Any]] = []
        self._board = status.StatusSnapshot(group)

    def handler(self, *topics: Topic, **options: Unpack[Options]) -> Callable[[Function], Function]:
        """Give the records of these topics to the decorated function. A plain `def` runs on threads."""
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
            self.handlers.append(new)
            return function

        return register

    def on_startup(self, hook: Function) -> Function:
        """Call `hook`, async or plain, before the first record. This is where pools are opened."""
        self._startup.append(hook)
        return hook

    def on_shutdown(self, hook: Function) -> Function:
        """Call `hook` after the last commit. Shutdown hooks run in reverse order."""
        self._shutdown.append(hook)
        return hook

    def produce(
        self,
        topic: str,
        value: str | bytes | None = None,
        key: str | bytes | None = None,
        *,
        headers: Mapping[str, str | bytes | None] | Sequence[tuple[str, str | bytes | None]] = (),
        partition: int = -1,
        priority: Priority = "normal",
    ) -> outputs.Queued:
        """From a handler: send a record if this call succeeds. The input is finished once that is acknowledged."""
        pairs = headers.items() if isinstance(headers, Mapping) else headers
        fields = [(name, outputs.as_bytes(content, "header")) for name, content in pairs]
        value, key = outputs.as_bytes(value, "value"), outputs.as_bytes(key, "key")
        return outputs.queue(outputs.Output(topic, value, key, fields, partition, priority))

    def status(self) -> status.Status:
        """What `/status` shows, with `live` and `ready` for probes. Any thread may ask."""
        return self._board.read(time.monotonic())

    async def serve(self, stop: asyncio.Event, kafka: Settings | None = None) -> None:
        """Consume until `stop` is set or this is cancelled. `kafka` is laid over the app's own properties."""
        async with self.joined(kafka) as member:
            await member.run(stop)

    @contextlib.asynccontextmanager
    async def running(self, kafka: Settings | None = None) -> AsyncIterator[None]:
        """Consume in the background for the length of the block, such as a web application's lifespan."""
        stop = asyncio.Event()

        def ended(task: "asyncio.Task[None]") -> None:
            if not stop.is_set() and not task.cancelled() and (error := task.exception()):
                log.critical("the consumer has stopped: %s", describe(error))

        async with self.joined(kafka) as member:
            task = asyncio.create_task(member.run(stop))
            task.add_done_callback(ended)
            try:
                yield
            finally:
                stop.set()
                await task

    @contextlib.asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        """Run the start-up hooks, and after the block the shutdown hooks."""
        if not self.handlers:
            raise ConfigError(
                f'the app of group {self.group} has no handler; add one with @app.handler("topic")'
            )
        for hook in self._startup:
            await _call(hook)
        async with contextlib.AsyncExitStack() as stack:
            for hook in self._shutdown:
                stack.push_async_callback(_call, hook)
            yield

    @contextlib.asynccontextmanager
    async def joined(
        self, kafka: Settings | None, make_member: Callable[..., GroupConsumer] | None = None
    ) -> AsyncIterator[GroupConsumer]:
        """Everything that a member of the group needs, from the first connection to the last hook."""
        settings = with_environment(self.kafka) | normalized(kafka or {})
        consumer_settings(settings, self.group, 0)
        async with contextlib.AsyncExitStack() as stack:
            self._board.clear("starting")
            stack.callback(self._board.clear, "stopped")
            with contextlib.closing(ThreadPool(1, "guardian-start")) as thread:
                await thread.call(clients.reach, settings)
            await stack.enter_async_context(self.opened())
            admin = clients.admin(connection(settings))
            outlet = KafkaWriter(admin, settings, self.producer, self.group, AsyncProducer)
            stack.push_async_callback(outlet.close)
            member = (make_member or GroupConsumer)(
                self.handlers, outlet, admin, settings, self.group, self.grace
            )
            stack.push_async_callback(member.engine.close)
            metrics.apps.append(self.status)
            stack.callback(metrics.apps.remove, self.status)
            stack.callback(asyncio.create_task(self._post_status(member)).cancel)
            yield member

    async def _post_status(self, member: GroupConsumer) -> None:
        while True:
            self._board.post(status.take(self.group, member), time.monotonic())
            await asyncio.sleep(_STATUS_EVERY)


async def _call(hook: Callable[[], Any]) -> None:
    if inspect.isawaitable(result := hook()):
        await result


def checked_grace(grace: Duration) -> float:
    if (checked := seconds(grace, "grace")) < 1:
        raise ConfigError("grace must be at least 1s, to leave time for the last commit")
    return checked

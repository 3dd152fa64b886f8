"""What handlers produce. It is collected during a call, and sent once the call has succeeded."""

from collections.abc import Awaitable, Callable, Generator, Sequence
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple, Protocol

from confluent_kafka import Message

from guardian.errors import GuardianError
from guardian.retry import NeverRetry
from guardian.wire.dead_letter import Headers
from guardian.wire.signals import Priority

MAX_OUTPUTS = 100_000


class Output(NamedTuple):
    topic: str
    value: bytes | None
    key: bytes | None
    headers: Headers
    partition: int
    priority: Priority

    @property
    def size(self) -> int:
        parts = [self.value, self.key, *(part for header in self.headers for part in header)]
        return sum(len(part) for part in parts if part)


class OutputError(GuardianError):
    """Kafka did not take some of a call's outputs."""

    def __init__(self, text: str, fault: Literal["downstream", "record"], unsent: Sequence[Output]) -> None:
        super().__init__(text)
        self.fault = fault
        self.unsent = unsent


class OutputWriter(Protocol):
    """Stores outputs and dead letters. Each method returns only when its records are acknowledged or staged."""

    async def send(self, outputs: Sequence[Output]) -> None:
        """Raises OutputError."""

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None: ...


class Outbox(list[Output]):
    """One call's outputs."""

    __slots__ = ("closed",)

    closed: bool  # Its call has returned.


class Collected(list[Output]):
    """With `exactly_once`: outputs that have passed the throttle, and are staged if their call succeeds."""

    async def keep(self, outputs: Sequence[Output]) -> None:
        self.extend(outputs)


current_outbox: ContextVar[Outbox] = ContextVar("outbox")
# With `exactly_once`, a writer passes its records to this, and a transaction stores them.
stage: ContextVar[Callable[[Sequence[Output]], Awaitable[None]]] = ContextVar("stage")
dead_letter_trace: ContextVar[Headers] = ContextVar("dead_letter_trace")  # For the letter that a task writes.


class Queued:
    """What `app.produce` returns. Awaiting it is allowed, and changes nothing."""

    def __await__(self) -> Generator[Any, None, None]:
        yield from ()


def queue(output: Output) -> Queued:
    outbox = current_outbox.get(None)
    if outbox is None:
        raise GuardianError(
            "app.produce cannot tell which handler call this output belongs to. In a handler, give a thread "
            "the call's context: asyncio.to_thread(work), or executor.submit(contextvars.copy_context().run, "
            "work). Outside a handler, use guardian.Producer"
        )
    if outbox.closed:
        raise GuardianError(
            "app.produce works only while a handler runs, and this one has returned. Make it wait for its "
            "tasks and threads, or use guardian.Producer"
        )
    if len(outbox) >= MAX_OUTPUTS:
        raise NeverRetry(f"one call of a handler may produce at most {MAX_OUTPUTS:,} records")
    outbox.append(output)
    return Queued()


def as_bytes(content: object, part: str) -> bytes | None:
    if isinstance(content, str):
        return content.encode()
    if content is None or isinstance(content, bytes):
        return content
    raise TypeError(f"a record's {part} is bytes, text or None, not {type(content).__name__}")

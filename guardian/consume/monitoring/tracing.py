"""OpenTelemetry spans for calls, outputs and dead letters, by its messaging conventions.

Most spans are not sampled. So a span starts with only what a sampler needs, and gets the rest if it is recording.
"""

import contextlib
import functools
import time
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from confluent_kafka import Message

from guardian.consume.handler import Handler
from guardian.consume.processing.instrumentation import Instrumentation, MakeWorker
from guardian.consume.processing.outputs import Outbox, Output, OutputError, OutputWriter, dead_letter_trace
from guardian.consume.processing.worker import Revoked, Worker
from guardian.errors import ConfigError
from guardian.kafka.headers import read_headers
from guardian.logs import describe, traceback_text
from guardian.retry import RetryAfter
from guardian.wire.dead_letter import Headers, topic_name

try:
    from opentelemetry import propagate, trace
    from opentelemetry.context import Context, attach, get_current
    from opentelemetry.propagators.textmap import Getter
    from opentelemetry.trace import Span, SpanContext, SpanKind, StatusCode, Tracer, TracerProvider
except ModuleNotFoundError:
    raise ConfigError("guardian.Tracing needs: pip install opentelemetry-api") from None

Attributes = dict[str, Any]

_MAX_KEY_LENGTH = 256
_MAX_TRACEBACK_LENGTH = 16_000
_CONSUMER = SpanKind.CONSUMER
_NO_CONTEXT = Context()
_input_context = ContextVar("input_context", default=_NO_CONTEXT)  # What the call's one record came with.


class Tracing(Instrumentation):
    """For `app.add_middleware`: a span for each call, output and dead letter, and trace context in their headers.

    It is outside all other middleware. It uses OpenTelemetry's global propagators, and its global provider
    unless given another.
    """

    def __init__(self, tracer_provider: TracerProvider | None = None) -> None:
        if not isinstance(tracer_provider, TracerProvider | None):
            raise ConfigError(f"Tracing takes a TracerProvider, not a {type(tracer_provider).__name__}")
        self._provider = tracer_provider

    def instrument(
        self, handler: Handler, group: str, writer: OutputWriter
    ) -> tuple[MakeWorker, OutputWriter]:
        tracer = trace.get_tracer("guardian", tracer_provider=self._provider)
        return functools.partial(_TracedWorker, tracer, group), _TracedWriter(tracer, group, writer)


class _TracedOutput(Output):
    context: Context  # At `app.produce`.


class _TracedOutbox(Outbox):
    def append(self, output: Output) -> None:
        traced = _TracedOutput(*output)
        traced.context = get_current()
        super().append(traced)


class _TracedWorker(Worker):
    def __init__(self, tracer: Tracer, group: str, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._tracer = tracer
        self._group = group
        self._new_outbox = _TracedOutbox

    def call(self, now: float) -> Awaitable[BaseException | None]:  # type: ignore[override]
        """The span is made current on the worker's own task, whose context the call copies.

        It stays so after a failure, for the log line and for the task that writes the dead letter.
        """
        if self._handler.batch:
            parent, (topic, number) = _NO_CONTEXT, _common_partition(job.message for job in self.jobs)
        else:
            message = self.jobs[0].message
            parent, topic, number = _extract(read_headers(message)), message.topic(), message.partition()
        _input_context.set(parent)
        name, attributes = _operation("process", topic, number, self._group)
        span = self._tracer.start_span(name, parent, _CONSUMER, attributes)
        attach(trace.set_span_in_context(span, parent))
        if span.is_recording() or self._handler.expire_after:
            return self._recorded_call(span, parent, now)
        return super().call(now)

    async def _recorded_call(self, span: Span, parent: Context, now: float) -> BaseException | None:
        if recording := span.is_recording():
            self._describe_input(span, parent, now)
        error = await super().call(now)
        if recording:
            self._describe_result(span, error, now)
            span.end()
        if error is None:  # Before its next call, this task may meet records that have expired.
            attach(_NO_CONTEXT)
        return error

    def _describe_input(self, span: Span, parent: Context, now: float) -> None:
        """A batch has the attempt and the waits of its first record."""
        job = self.jobs[0]
        self.waited = 0.0
        attributes: Attributes = {
            "guardian.handler": self._handler.name,
            "guardian.attempt": job.retry.failures + 1 if job.retry else 1,
            "guardian.wait.in_queue": now - job.waiting_since,
        }
        if (written := job.message.timestamp()[1]) >= 0:
            attributes["guardian.wait.in_kafka"] = max(
                0.0, time.time() - (now - job.read_at) - written / 1000
            )
        if self._handler.batch:
            attributes["messaging.batch.message_count"] = len(self.jobs)
            links = [(_span_of(_extract(read_headers(j.message))), _position(j.message)) for j in self.jobs]
            # The SDK keeps only the last links, and one to a span that was not sampled leads nowhere.
            links.sort(key=lambda link: link[0].trace_flags.sampled)
        else:
            attributes |= _position(job.message) | _content(job.message.key(), job.message.value())
            links = [(_span_of(parent), {})]
        span.set_attributes(attributes)
        for linked, position in links:
            if linked.is_valid:
                span.add_link(linked, position)

    def _describe_result(self, span: Span, error: BaseException | None, started: float) -> None:
        work = max(0.0, self._clock() - started - self.waited)
        span.set_attributes({"guardian.work": work, "guardian.wait.in_call": self.waited})
        if error is None:
            outcome = "handled"
        elif isinstance(error, Revoked):
            outcome = "revoked"
        elif isinstance(error, RetryAfter):
            outcome = "deferred"
        else:
            outcome = "failed"
            _record_error(span, error)
            details = {
                "exception.type": _type_name(error),
                "exception.message": describe(error).partition(": ")[2],
                "exception.stacktrace": traceback_text(error)[-_MAX_TRACEBACK_LENGTH:],
            }
            span.add_event("exception", details)  # `record_exception` would keep the passwords in URLs.
        span.set_attribute("guardian.outcome", outcome)


class _TracedWriter:
    """Adds the headers last, for each try. Outputs are compared before that, to skip those already sent."""

    def __init__(self, tracer: Tracer, group: str, writer: OutputWriter) -> None:
        self._tracer = tracer
        self._group = group
        self._writer = writer

    async def send(self, outputs: Sequence[Output]) -> None:
        sending = [(*self._start_output(output), output) for output in outputs]
        try:
            await self._writer.send([sent for _, sent, _ in sending])
        except BaseException as error:
            if isinstance(error, OutputError):
                unsent = set(map(id, error.unsent))
                failed = [each for each in sending if id(each[1]) in unsent]
                error.unsent = [output for _, _, output in failed]
            else:
                failed = sending
            for span, _, _ in failed:
                _record_error(span, error)
            raise
        finally:
            for span, _, _ in sending:
                span.end()

    async def dead_letter(self, message: Message, error: str, attempts: int) -> None:
        """It stays in the record's trace. A batch's span is in another, and an expired record has none."""
        failed = get_current() if attempts else _NO_CONTEXT
        received = _extract(read_headers(message))
        elsewhere = _span_of(received).trace_id not in (trace.INVALID_TRACE_ID, _span_of(failed).trace_id)
        parent = received if elsewhere else failed
        topic = topic_name(message.topic() or "", self._group) if self._group else None
        span = self._start_send(topic, None, parent, SpanKind.PRODUCER, [failed] if elsewhere else [])
        span.set_attributes(_content(message.key(), message.value()) | {"guardian.dead_letter.error": error})
        dead_letter_trace.set(_inject(span, parent))
        with _ending(span):
            await self._writer.dead_letter(message, error, attempts)

    def _start_output(self, output: Output) -> tuple[Span, Output]:
        """A context that the handler put in the headers is kept, unless it only copied its input's."""
        parent = output.context if isinstance(output, _TracedOutput) else get_current()
        given = _extract(output.headers)
        keep = _span_of(given).span_id not in (trace.INVALID_SPAN_ID, _span_of(_input_context.get()).span_id)
        number = output.partition if output.partition >= 0 else None
        kind, links = (SpanKind.CLIENT, [given]) if keep else (SpanKind.PRODUCER, [])
        span = self._start_send(output.topic, number, parent, kind, links)
        if span.is_recording():
            span.set_attributes(_content(output.key, output.value))
        added = [] if keep else _inject(span, parent)
        names = {name for name, _ in added}
        headers = [header for header in output.headers if header[0] not in names] + added
        return span, Output(*output)._replace(headers=headers)

    def _start_send(
        self, topic: str | None, number: int | None, parent: Context, kind: SpanKind, links: Iterable[Context]
    ) -> Span:
        name, attributes = _operation("send", topic, number, "")
        linked = [trace.Link(span) for span in map(_span_of, links) if span.is_valid]
        return self._tracer.start_span(name, parent, kind, attributes, linked)


class _HeaderGetter(Getter[dict[str, bytes | None]]):
    """Of a name that repeats, the last counts, as in Java's clients."""

    def get(self, carrier: dict[str, bytes | None], key: str) -> list[str] | None:
        return [value.decode(errors="replace")] if (value := carrier.get(key)) else None

    def keys(self, carrier: dict[str, bytes | None]) -> list[str]:
        return list(carrier)


_GETTER = _HeaderGetter()


def _extract(headers: Headers | None) -> Context:
    return propagate.extract(dict(headers), _NO_CONTEXT, _GETTER) if headers else _NO_CONTEXT


def _inject(span: Span, parent: Context) -> Headers:
    fields: dict[str, str] = {}
    propagate.inject(fields, trace.set_span_in_context(span, parent))
    return [(name, value.encode()) for name, value in fields.items()]


def _span_of(context: Context) -> SpanContext:
    return trace.get_current_span(context).get_span_context()


@functools.lru_cache(maxsize=4096)
def _operation(operation: str, topic: str | None, number: int | None, group: str) -> tuple[str, Attributes]:
    """A span's name, and the attributes that samplers see."""
    attributes = {
        "messaging.system": "kafka",
        "messaging.operation.name": operation,
        "messaging.operation.type": operation,
        "messaging.destination.name": topic,
        "messaging.destination.partition.id": None if number is None else str(number),
        "messaging.consumer.group.name": group,
    }
    name = f"{operation} {topic}" if topic else operation
    return name, {key: value for key, value in attributes.items() if value}


def _common_partition(messages: Iterable[Message]) -> tuple[str | None, int | None]:
    """The topic and the partition, as far as all have the same."""
    (topic, number), *others = {(message.topic(), message.partition()) for message in messages}
    return topic if all(other == topic for other, _ in others) else None, None if others else number


def _position(message: Message) -> Attributes:
    return {
        "messaging.destination.name": message.topic(),
        "messaging.destination.partition.id": str(message.partition()),
        "messaging.kafka.offset": message.offset(),
    }


def _content(key: bytes | None, value: bytes | None) -> Attributes:
    """A key is left out unless it is short text."""
    attributes: Attributes = {"messaging.kafka.message.tombstone": True} if value is None else {}
    if key is not None and len(key) <= _MAX_KEY_LENGTH:
        text = key.decode(errors="surrogateescape")
        if text.isprintable():
            attributes["messaging.kafka.message.key"] = text
    return attributes


@contextlib.contextmanager
def _ending(span: Span) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        _record_error(span, error)
        raise
    finally:
        span.end()


def _record_error(span: Span, error: BaseException) -> None:
    span.set_attribute("error.type", _type_name(error))
    span.set_status(StatusCode.ERROR, describe(error))


def _type_name(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}".removeprefix("builtins.")

"""Reads what a call raised: Guardian's own exceptions first, then the user's rules, then the table of errors."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from guardian.consume.failures.classify import causes, classify, leaves
from guardian.consume.handler import ErrorRule, Handler
from guardian.consume.processing.outputs import OutputError
from guardian.logs import describe
from guardian.retry import Inconclusive, NeverRetry, RetryAfter

# Among the members of an exception group, the first of these wins.
Fault = Literal["downstream", "never retry", "dead_letter_on", "unknown", "record"]
_RANKS = get_args(Fault)


class Failure(NamedTuple):
    """It holds no exception, since a traceback keeps the call's variables in memory."""

    fault: Fault
    name: str  # Of the exception's class.
    text: str
    wait: float | None = None  # If the error says for how long.


def diagnose(error: BaseException, handler: Handler) -> Failure:
    failures = (_diagnose(leaf, handler) for leaf in leaves(error))
    return min(failures, key=lambda failure: (_RANKS.index(failure.fault), -(failure.wait or 0)))


def _diagnose(error: BaseException, handler: Handler) -> Failure:
    chain = causes(error)
    name = type((error.__cause__ or error) if isinstance(error, Inconclusive) else error).__name__
    failure = Failure("dead_letter_on", name, describe(error))
    if any(kind.__name__ in handler.dead_letter_names for each in chain for kind in type(each).__mro__):
        return failure
    for each in chain:
        if isinstance(each, NeverRetry):
            return failure._replace(fault="never retry")
        if (wait := _requested_wait(each)) is not None:
            return failure._replace(fault="downstream", wait=min(wait, handler.max_retry_after))
    waits = min(_matches(handler.wait_on, chain), default=math.inf)
    if min(_matches(handler.dead_letter_on, chain), default=math.inf) < waits:
        return failure
    if waits < math.inf:
        return failure._replace(fault="downstream")
    return failure._replace(fault=error.fault if isinstance(error, OutputError) else classify(error))


def _matches(rules: Sequence[ErrorRule], errors: Sequence[BaseException]) -> Iterator[int]:
    """For each match, how far the rule is from the error's own class. A predicate is the nearest."""
    for error in errors:
        for rule in rules:
            if not isinstance(rule, type):
                with contextlib.suppress(Exception):  # It may read an attribute that only its own error has.
                    if rule(error):
                        yield -1
            elif rule in (parents := type(error).__mro__):
                yield parents.index(rule)


def _requested_wait(error: BaseException) -> float | None:
    if isinstance(error, RetryAfter):
        return error.seconds
    # `Throttled`, from a guardian.Producer that the handler uses by itself.
    return getattr(error, "retry_after", None) if isinstance(error, BufferError) else None

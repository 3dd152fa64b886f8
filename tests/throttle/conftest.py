import contextlib

import pytest

from guardian.control.rules import Rule
from guardian.produce.throttle.throttle import Throttle
from guardian.service.throttling import ThrottleLoop
from guardian.wire.signals import SignalTopics


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def prefix(kafka):
    return kafka.unique("signals")


@pytest.fixture
def topics(kafka, prefix):
    """The signal topics, as a watcher that has stopped would leave them."""
    return SignalTopics(*(kafka.create_topic(name=name) for name in SignalTopics.with_prefix(prefix)))


@pytest.fixture
def throttle(kafka, prefix, stack):
    return lambda **options: stack.enter_context(Throttle(kafka.settings, signal_prefix=prefix, **options))


@pytest.fixture
def watcher(kafka, prefix, stack):
    def start(*rules, name="guardian", settings=None, **options):
        rules = [Rule(**{"max_age": 6} | rule) for rule in rules]
        loop = ThrottleLoop(settings or kafka.settings, rules, name, signal_prefix=prefix, **options)
        loop.start()
        stack.callback(loop.stop)
        return loop

    return start

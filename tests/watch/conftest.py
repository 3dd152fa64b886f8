import contextlib
import threading

import pytest
from confluent_kafka import Consumer

from guardian.watch.scope import Scope
from guardian.watch.watcher import Watcher


@pytest.fixture
def watch(request):
    """`watch(group)` is a Watcher, with time enough for a busy machine."""
    with contextlib.ExitStack() as stack:

        def make(*groups, topics=(), settings=None, **options):
            options = {"timeout": 30} | options
            return stack.enter_context(
                Watcher(
                    settings or request.getfixturevalue("kafka").settings, Scope(groups, topics), **options
                )
            )

        yield make


@pytest.fixture
def join(kafka):
    """`join(group, topic)` adds a member that holds its partitions and commits nothing by itself."""
    done = threading.Event()
    threads = []

    def member(group, topic, **settings):
        assigned = threading.Event()
        settings = (
            kafka.settings | {"group.id": group, "enable.auto.commit": False, "log_level": 0} | settings
        )
        consumer = Consumer(settings)
        consumer.subscribe([topic], on_assign=lambda *_: assigned.set())

        def poll_until_done():
            while not done.is_set():
                consumer.poll(0.05)
            consumer.close()

        threads.append(threading.Thread(target=poll_until_done))
        threads[-1].start()
        assert assigned.wait(90)
        return consumer

    yield member
    done.set()
    for thread in threads:
        thread.join()


@pytest.fixture
def behind(kafka):
    """`behind(lag)` makes a group with no members that has read 5 records of its own topic, and not the rest."""

    def make(lag, group=None, **record):
        group, topic = group or kafka.unique("group"), kafka.create_topic()
        kafka.produce(topic, [{"value": b"secret-contents"} | record] * (5 + lag))
        kafka.commit(group, topic, {0: 5})
        return group, topic

    return make

"""Each test that takes `protocol` runs under eager, cooperative and KIP-848 rebalancing."""

import asyncio
import contextlib
import logging
import threading
import time
from collections import Counter, defaultdict

from confluent_kafka import Consumer, Message

from guardian.consume.group import client, commits
from tests.consume.status import shows, status
from tests.services.waiting import until, until_async


async def test_members_come_and_go_with_no_record_lost_repeated_or_out_of_order(kafka, group, protocol):
    topic = kafka.create_topic(4)
    seen, written = defaultdict(list), 0

    def member():
        app = group.app(protocol)

        @app.handler(topic, decode=int, max_in_flight=500)
        async def handle(record):
            await asyncio.sleep(0.02 if record.value % 7 else 0.2)
            seen[record.key].append(record.value)

        return app

    async def write():
        nonlocal written
        while not enough.is_set():
            await asyncio.to_thread(
                kafka.produce, topic, [(f"{n % 50}", f"{written + n}") for n in range(50)]
            )
            written += 50
            await asyncio.sleep(0.1)

    enough, first, second = asyncio.Event(), member(), member()
    writer = asyncio.create_task(write())
    async with contextlib.AsyncExitStack() as stays:
        async with first.running():
            await until_async(lambda: seen)
            await stays.enter_async_context(second.running())
            await shows(second, partitions=2)
            await until_async(lambda: status(second)["outcomes"]["handled"] > 50)
        await shows(second, partitions=4)
        enough.set()
        await writer
        await group.commits(topic, written)
    assert seen == {str(key).encode(): list(range(key, written, 50)) for key in range(50)}


async def test_a_paused_partition_that_leaves_and_comes_back_is_read_again(kafka, group, protocol):
    topic = kafka.create_topic(2)
    kafka.produce(topic, [{"value": b"x", "partition": n % 2} for n in range(200)])
    use, seen = [1], Counter()

    def member():
        app = group.app(protocol)
        app.handler(topic, max_in_flight=20, pools=[lambda: (use[0], 1)])(
            lambda record: seen.update([(record.partition, record.offset)])
        )
        return app

    async with (first := member()).running():
        await shows(first, paused={"pool": 2})
        async with (second := member()).running():
            await shows(second, partitions=1)
        await shows(first, partitions=2)
        use[0] = 0
        await group.commits(topic, 200)
    assert (len(seen), set(seen.values())) == (200, {1})


async def test_a_late_result_of_an_old_assignment_changes_nothing(kafka, group, protocol, caplog):
    topic = kafka.create_topic(2)
    kafka.produce(topic, [{"key": "k", "partition": n % 2} for n in range(20)])
    first, second, release = group.app(protocol, grace=2), group.app(protocol, grace=2), threading.Event()
    output = kafka.create_topic()
    first.handler(topic)(lambda record: release.wait(200) and first.produce(output, str(record.partition)))

    @second.handler(topic)
    async def never(record):
        await asyncio.Event().wait()

    async with first.running():
        await shows(first, running=2)
        async with second.running():
            await shows(second, partitions=1, running=1)
            assert "did not finish within" in caplog.text
            assert "raise grace (App(grace=...) or --grace)" in caplog.text
            release.set()
            await shows(first, partitions=1, in_flight=0, in_flight_bytes=0, running=0)
            await group.commits(topic, 10)
            assert (await group.committed(topic))[moved := status(second)["oldest"]["partition"]] == 0
    assert {int(message.value()) for message in kafka.read(output)} == {1 - moved}


async def test_a_stop_commits_though_a_slow_member_holds_up_a_rebalance(kafka, group):
    topic, cooperative = kafka.create_topic(2), {"partition.assignment.strategy": "cooperative-sticky"}
    app = group.app(cooperative)
    app.handler(topic)(lambda record: None)

    def dawdle():
        time.sleep(commits.LAST_COMMIT_TIMEOUT + 1)
        slow.poll(1)

    with Consumer(
        kafka.settings | cooperative | {"group.id": group.name, "enable.auto.commit": False}
    ) as slow:
        async with app.running():
            await shows(app, partitions=2)
            slow.subscribe([topic], on_assign=lambda *_: None)  # until it polls, it cannot join a second time
            await shows(app, partitions=1)
            await asyncio.to_thread(kafka.produce, topic, [{"partition": 0}, {"partition": 1}])
            await until_async(lambda: status(app)["outcomes"]["handled"] == 1)
            dawdling = asyncio.create_task(asyncio.to_thread(dawdle))
        await dawdling
    assert sum((await group.committed(topic)).values()) == 1


async def test_a_stop_commits_though_another_topic_is_deleted_during_a_rebalance(kafka, group, monkeypatch):
    """librdkafka then discards the new generation, and joins again only once its callback has been served."""
    monkeypatch.setattr(commits, "LAST_COMMIT_TIMEOUT", 20)  # For a busy machine.
    deleted, kept, release = kafka.create_topic(6), kafka.create_topic(), asyncio.Event()
    cooperative = {"partition.assignment.strategy": "cooperative-sticky", "heartbeat.interval.ms": 200}
    app = group.app(cooperative | {"topic.metadata.refresh.interval.ms": 200}, grace=60)

    @app.handler(deleted, kept)
    async def handle(record):
        await release.wait()

    async def delete_during_the_stop():
        await shows(app, partitions=0)
        await asyncio.to_thread(kafka.admin.delete_topics([deleted])[deleted].result)
        await asyncio.sleep(1)  # For librdkafka to notice. Nothing shows that while the app does not poll.
        release.set()
        while not stopped.is_set():
            await asyncio.to_thread(slow.poll, 0.1)

    stopped = asyncio.Event()
    kafka.produce(kept, ["x"])
    with Consumer(
        kafka.settings | cooperative | {"group.id": group.name, "enable.auto.commit": False}
    ) as slow:
        async with app.running():
            await shows(app, partitions=7, running=1)
            slow.subscribe([deleted], on_assign=lambda *_: None)  # until it polls, it cannot join again
            await until_async(lambda: status(app)["partitions"] < 7)
            await asyncio.sleep(0.5)  # It now waits for the answer to its JoinGroup.
            deleting = asyncio.create_task(delete_during_the_stop())
        stopped.set()
        await deleting
    assert await group.committed(kept) == {0: 1}


def test_closing_the_client_leaves_librdkafka_only_its_last_callback(kafka, group):
    """A second one could wait for ever, with the GIL held. That is too rare to test for."""
    topic, events = kafka.create_topic(2), []
    settings = kafka.settings | {"group.id": group.name, "heartbeat.interval.ms": 100}
    settings["partition.assignment.strategy"] = "cooperative-sticky"
    member = client.Client(
        settings, lambda _: events.append(("assign", member._closed)), lambda *_: events.append("revoke")
    )
    member.subscribe([topic])
    until(lambda: member.consumer.poll(0.1) is None and events)
    with Consumer(settings) as other:
        other.subscribe([kafka.create_topic()])
        until(lambda: other.poll(0.1) is None and other.assignment())
        time.sleep(0.2)  # The member has its new assignment too, and has not polled for it.
        member.close()
    assert ("assign", True) not in events
    assert events[-1] == "revoke"


async def test_a_read_that_spans_a_rebalance_gives_no_record_of_the_old_assignment(monkeypatch, kafka, group):
    """No broker can be made to do this at will, so the read that brings the assignment gets an old record."""
    topic, seen, read = kafka.create_topic(), [], client.Client.read
    kafka.produce(topic, ["x"] * 60)
    kafka.commit(group.name, topic, {0: 40})

    def spanning(self, count, paused):
        had_partitions = self.consumer.assignment()
        messages = read(self, count, paused)
        return messages if had_partitions else [Message(topic, 0, 50), *messages]

    monkeypatch.setattr(client.Client, "read", spanning)
    (app := group.app()).handler(topic)(lambda record: seen.append(record.offset))
    async with app.running():
        await group.commits(topic, 60)
    assert sorted(seen) == list(range(40, 60))


async def test_a_static_member_restarts_without_a_rebalance(kafka, group, protocol, caplog):
    caplog.set_level(logging.INFO)
    topic = kafka.create_topic(2)

    def member(name):
        app = group.app(protocol | {"group.instance.id": name})
        app.handler(topic)(lambda record: None)
        return app

    async with (steady := member("steady")).running():
        async with (restarting := member("restarting")).running():
            await shows(restarting, partitions=1)
            await shows(steady, partitions=1)
        caplog.clear()
        kafka.produce(topic, [{"partition": 0}, {"partition": 1}])
        async with (restarted := member("restarting")).running():
            await group.commits(topic, 2)
            await until_async(lambda: status(restarted)["outcomes"]["handled"] == 1)
            assert caplog.text.count("assigned") == 1


async def test_guardian_replaces_plain_consumers_one_at_a_time_and_is_rolled_back(kafka, group):
    topic = kafka.create_topic(4)
    seen, written = set(), 0

    @contextlib.asynccontextmanager
    async def plain():
        stop, own = threading.Event(), []

        def consume():
            with Consumer(
                kafka.settings | {"group.id": group.name, "auto.offset.reset": "earliest"}
            ) as consumer:
                consumer.subscribe([topic])
                while not stop.is_set():
                    if (message := consumer.poll(0.1)) is not None:
                        own.append(message)
                        seen.add(int(message.value()))

        thread = asyncio.create_task(asyncio.to_thread(consume))
        try:
            yield lambda: own
        finally:
            stop.set()
            await thread

    @contextlib.asynccontextmanager
    async def guardian():
        app = group.app()
        app.handler(topic, decode=int)(lambda record: seen.add(record.value))
        async with app.running():
            yield lambda: app.status()["handlers"] and status(app)["outcomes"]["handled"]

    async def write():
        nonlocal written
        records = [{"value": str(written + n), "partition": n} for n in range(4)]
        await asyncio.to_thread(kafka.produce, topic, records)
        written += 4

    members = []
    for kind in plain, plain, guardian, guardian, plain, plain:
        members.append(stack := contextlib.AsyncExitStack())
        has_worked = await stack.enter_async_context(kind())
        async with asyncio.timeout(90):
            while not has_worked():
                await write()
                await asyncio.sleep(0.1)
        if len(members) > 2:
            await members.pop(0).aclose()
    await until_async(lambda: seen == set(range(written)))
    for stack in members:
        await stack.aclose()
    assert sum((await group.committed(topic)).values()) == written

"""`exactly_once` on old and unusual brokers, and its other slow tests."""

import asyncio
import random
import signal
import time

import pytest
from confluent_kafka.admin import AclBindingFilter

from guardian import App, NeverRetry
from tests.consume.conftest import Group
from tests.consume.status import shows, status
from tests.consume.test_exactly_once import EXACTLY_ONCE, FROZEN, REPLAYED, errors, has, load, numbers
from tests.services import kafka as kafka_service
from tests.services import old_kafka
from tests.services.waiting import until_async

pytestmark = pytest.mark.campaign


def forwarding(group, source, target, **options):
    app = group.app(exactly_once=True, grace=5, **options)
    app.handler(source, name="forward")(lambda record: app.produce(target, record.value, record.key))
    return app


@pytest.mark.parametrize("version", old_kafka.VERSIONS)
async def test_old_brokers(version):
    with old_kafka.start(version) as kafka:
        group, source = Group(kafka), load(kafka, 100)
        target = kafka.create_topic(2, {"max.message.bytes": 20_000})
        app = group.app(exactly_once=True)

        @app.handler(source, attempts=1)
        async def forward(record):
            app.produce(target, record.value, record.key)
            if record.value == b"7":
                app.produce(target, bytes(30_000), record.key)
            if record.value == b"8":
                raise NeverRetry("invalid")

        async with app.running():
            await group.commits(source, 100)
        assert numbers(kafka, target) == sorted(set(range(100)) - {7, 8})
        assert sorted(errors(group, source)) == [7, 8]


@pytest.fixture(scope="module")
def unusual_kafka():
    with kafka_service.start(
        1, {"auto.create.topics.enable": True, "offset.metadata.max.bytes": 200}
    ) as kafka:
        yield kafka


async def test_a_broker_that_creates_topics_by_itself_creates_an_outputs_topic(unusual_kafka):
    kafka, group = unusual_kafka, Group(unusual_kafka)
    source, target = load(kafka, 50), kafka.unique("new")
    async with forwarding(group, source, target).running():
        await group.commits(source, 50)
    assert numbers(kafka, target) == list(range(50))


@pytest.mark.parametrize("options", [{}, {"batch": 50}], ids=["single", "batches"])
async def test_a_broker_that_allows_little_metadata(unusual_kafka, options):
    kafka, group, rng = unusual_kafka, Group(unusual_kafka), random.Random(1)
    source, target = kafka.create_topic(2), kafka.create_topic()
    kafka.produce(source, [(rng.choice(["slow", str(n % 300)]), str(n)) for n in range(3000)])
    app, may_go_on = group.app(exactly_once=True), asyncio.Event()

    @app.handler(source, **options)
    async def forward(given):
        for record in given if options else [given]:
            app.produce(target, record.value, record.key)
            if record.key == b"slow":
                await may_go_on.wait()

    async with app.running():
        await until_async(lambda: app.status()["handlers"] and status(app)["outcomes"]["handled"])
        may_go_on.set()
        await group.commits(source, 3000)
    assert numbers(kafka, target) == list(range(3000))


async def test_transactions_shrink_to_what_a_quota_lets_through(unusual_kafka):
    kafka, group = unusual_kafka, Group(unusual_kafka)
    quota = (
        "--add-config",
        "producer_byte_rate=300000",
        "--entity-type",
        "clients",
        "--entity-name",
        group.name,
    )
    kafka.tool("org.apache.kafka.tools.ConfigCommand", "--alter", *quota)
    source, target = load(kafka, 500), kafka.create_topic()
    app = group.app(exactly_once=True, producer={"client.id": group.name})

    @app.handler(source)
    async def forward(record):
        app.produce(target, record.value.ljust(20_000), record.key)

    async with app.running():
        await group.commits(source, 500)
    assert numbers(kafka, target) == list(range(500))


@pytest.mark.parametrize("resource", ["topic", "transactional_id"])
async def test_a_write_right_that_is_revoked_is_named_and_waited_for(secured_kafka, resource):
    kafka, group = secured_kafka, Group(secured_kafka)
    source, target = load(kafka, 20), kafka.create_topic()
    rights = [("Write", "topic", target), ("Write", "transactional_id", f"{group.name}.guardian.*")]
    login = kafka.user([*rights, ("Read", "group", group.name), ("Read", "topic", source)])
    user = login["sasl.username"]
    writing = AclBindingFilter(resource.upper(), None, "ANY", f"User:{user}", None, "WRITE", "ANY")
    async with (app := forwarding(group, source, target, kafka=login)).running():
        await group.commits(source, 20)
        kafka.admin.delete_acls([writing])[writing].result()
        await until_async(lambda: not kafka.admin.describe_acls(writing).result())
        kafka.produce(source, [(str(n % 20), str(n)) for n in range(20, 60)])
        await until_async(lambda: "grant this client Write" in str(app.status()), message=app.status)
        kafka.allow(user, rights)
        await group.commits(source, 60)
        await shows(app, failing=0)
        assert app.status()["ready"]
    assert numbers(kafka, target) == list(range(60))
    assert not group.letters(source)


CRASHING = """
import os, signal, time
from guardian import App
from guardian.consume.group.transactional_producer import TransactionalProducer

produce = TransactionalProducer._produce

def produce_and_crash(self, client, outputs):
    produce(self, client, outputs)
    if outputs:
        open("crashed", "w").write(str(time.time()))
        os.kill(os.getpid(), signal.SIGKILL)

TransactionalProducer._produce = produce_and_crash
app = App({group!r}, exactly_once=True, kafka={kafka!r})
app.handler({source!r}, name="forward")(lambda record: app.produce({target!r}, record.value, record.key))
"""


async def test_the_open_transaction_of_a_crashed_member_is_aborted(
    kafka, group, guardian, write_app, tmp_path
):
    source, target = load(kafka, 20), kafka.create_topic()
    write_app(CRASHING.format(group=group.name, kafka=kafka.settings, source=source, target=target))
    guardian.spawn("run", "billing:app", cwd=tmp_path).wait(60)
    kafka.produce(target, [("behind it", "20")])
    await has(kafka, target, [20])
    print(f"a reader was held back for {time.time() - float((tmp_path / 'crashed').read_text()):.1f} s")
    async with forwarding(group, source, target).running():
        await group.commits(source, 20)
    assert numbers(kafka, target) == list(range(21))


async def test_a_cluster_that_cannot_make_transactions_is_named_and_no_handler_runs(
    guardian, write_app, tmp_path
):
    with kafka_service.start(1, {"transaction.state.log.replication.factor": 3}) as kafka:
        source, handled = load(kafka, 1), []
        app = App("billing", kafka=kafka.settings, exactly_once=True)
        app.handler(source, name="note")(lambda record: handled.append(record))
        write_app(REPLAYED.format(group="billing", source=source, target=source))
        doctor = guardian.spawn(
            "doctor", "consumer", "billing:app", "-b", kafka.bootstrap, cwd=tmp_path, env=EXACTLY_ONCE
        )
        async with app.running():
            await until_async(
                lambda: "transaction.state.log.replication.factor" in (app.status()["problem"] or "")
            )
            assert (app.status()["ready"], handled) == (False, [])
        assert doctor.wait(60) == 1
        assert "transaction.state.log.replication.factor" in doctor.output


async def test_records_whose_offsets_would_not_fit_the_metadata_wait_and_reading_pauses(kafka, group):
    count, rng = 40_000, random.Random(1)
    source, target = kafka.create_topic(), kafka.create_topic()
    keys = [rng.choice(("blocked", str(n))) if n else "blocked" for n in range(count)]
    kafka.produce(source, [(key, str(n)) for n, key in enumerate(keys)])
    blocked = True

    def make_app():
        app = group.app(exactly_once=True, grace=2)

        @app.handler(source, max_in_flight=25_000)
        async def forward(record):
            app.produce(target, record.value, record.key)
            while blocked and record.key == b"blocked":
                await asyncio.sleep(0.05)

        return app

    async with (app := make_app()).running():
        await until_async(lambda: app.status()["handlers"] and status(app)["paused"], message=app.status)
    assert 0 < len(numbers(kafka, target)) < count / 3
    blocked = False
    async with make_app().running():
        await group.commits(source, count)
    assert numbers(kafka, target) == list(range(count))


async def test_a_static_member_that_wakes_after_its_replacement_is_fenced(
    kafka, group, guardian, write_app, tmp_path
):
    """The generation stays the same, so only the instance id tells the two apart."""
    source, target = load(kafka, 100, partitions=1), kafka.create_topic()
    static = {"group.instance.id": "one"}
    write_app(FROZEN.format(group=group.name, kafka=kafka.settings | static, source=source, target=target))
    frozen = guardian.spawn("run", "billing:app", cwd=tmp_path)
    await until_async((tmp_path / "frozen").exists)
    async with forwarding(group, source, target, kafka=static).running():
        await group.commits(source, 100)
        frozen.send_signal(signal.SIGCONT)
        assert await asyncio.to_thread(frozen.wait, 60) != 0
    assert numbers(kafka, target) == list(range(100))

"""One match system serves these tests, each of which leaves it drained."""

import asyncio
import itertools
from collections import Counter

import psycopg
import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer

from tests.apps.players import connect, rush, send_request
from tests.apps.system import ROOT, MatchSystem
from tests.codecs.samples import BY_TOPIC, context
from tests.services.waiting import until, until_async

OUTBOX = 60  # a full one is more than the provider takes in a second, so that it answers 429
CONSUMERS = "notifications", "ranking", "analytics"
numbers = itertools.count()


@pytest.fixture(scope="module")
def system(kafka, postgres, registry):
    with MatchSystem(kafka, postgres, registry, outbox_size=OUTBOX, provider_rate=500) as system:
        system.decode = AvroDeserializer(SchemaRegistryClient({"url": registry}), conf=BY_TOPIC)
        yield system


def join(system, match, player=None):
    return system.api.post(f"/matches/{match}/join", headers={"X-Player": player or f"p{next(numbers)}"})


def invite(system, match):
    return system.api.post(f"/matches/{match}/invitations/guest", headers={"X-Player": f"p{next(numbers)}"})


def drain_and_check(system):
    """Wait for the consumers, and check that each seat is one event, and each event has had one effect."""
    system.process.wait_until(lambda: not system.number("SELECT count(*) FROM outbox"))
    records = system.kafka.read(system.topic)
    for consumer in CONSUMERS:
        group = f"{system.name}.{consumer}"
        until(
            lambda g=group: sum(system.kafka.committed(g, system.topic).values()) == len(records),
            120,
            interval=0.3,
        )
    decoded = (system.decode(record.value(), context(system.topic)) for record in records)
    events = {event["id"]: event for event in decoded}.values()
    joins = [(event["match"], event["player"]) for event in events if event["kind"] == "joined"]
    assert sorted(joins) == sorted(system.rows("SELECT match, player FROM seats"))
    assert len(joins) == system.number("SELECT sum(20 - available_slots) FROM matches")
    assert dict(system.rows("SELECT * FROM ranking")) == Counter(player for _, player in joins)
    counted = system.rows("SELECT kind, sum(events) FROM activity GROUP BY 1")
    assert dict(counted) == Counter(event["kind"] for event in events)
    assert system.provider.get("/counts").json()["delivered"] == len(events)
    return records


def test_of_2000_players_exactly_20_get_in_and_a_redelivery_changes_nothing(system):
    match = system.new_match()
    responses = asyncio.run(rush(system.port, match))
    winners = {player for player, response in responses.items() if response.status == 201}
    assert len(winners) == 20
    assert winners == {
        player for (player,) in system.rows("SELECT player FROM seats WHERE match = %s", match)
    }
    for player in responses.keys() - winners:
        assert responses[player].status == 409 or (
            responses[player].status == 503 and responses[player].retry_after
        )
    assert join(system, match).json() == {"outcome": "full"}
    assert join(system, match, min(winners)).json() == {"outcome": "already joined"}

    records = drain_and_check(system)
    system.kafka.produce(system.topic, [(record.key(), record.value()) for record in records] * 2)
    drain_and_check(system)
    assert set(system.api.get("/ranking").json().values()) == {1}


async def test_a_player_who_joins_many_times_takes_one_slot_and_is_rate_limited(system):
    match = system.new_match()
    connections = [await connect(system.port) for _ in range(200)]
    responses = await asyncio.gather(
        *(send_request(each, f"/matches/{match}/join", "eager") for each in connections)
    )
    statuses = Counter(response.status for response in responses)
    assert statuses[201] == 1
    assert {200, 429} <= statuses.keys() <= {200, 201, 429, 503}
    assert system.number("SELECT available_slots FROM matches WHERE id = %s", match) == 19
    assert [join(system, 2**62).status_code, join(system, 2**63).status_code] == [404, 422]
    assert join(system, match, "<b>").status_code == 422


async def test_consumers_wait_while_joins_fill_the_pool(system):
    join(system, match := system.new_match())
    record = drain_and_check(system)[0]
    with psycopg.connect(system.database_url) as other:
        other.execute("SELECT FROM matches WHERE id = %s FOR UPDATE", [match])
        waiting = [
            send_request(await connect(system.port), f"/matches/{match}/join", f"late{n}") for n in range(19)
        ]
        responses = asyncio.gather(*waiting)
        blocked = (
            "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        )
        await until_async(lambda: len(system.rows(blocked)) == 19)
        system.kafka.produce(system.topic, [(record.key(), record.value())])
        for consumer in CONSUMERS:
            await until_async(lambda name=consumer: system.handler(name)["limiting_pool"], interval=0.1)
        assert system.api.get("/healthz").status_code == 200
        assert system.api.get("/ranking").status_code == 200
    assert {response.status for response in await responses} == {201}


def test_nothing_is_lost_while_the_provider_is_down(system):
    system.set_provider(down=True)
    match = system.new_match()
    assert {invite(system, match).status_code for _ in range(10)} == {202}
    until(lambda: system.handler("notifications")["breaker_open"])
    system.set_provider()
    drain_and_check(system)


def test_nothing_is_lost_while_the_database_is_down(system, postgres):
    join(system, match := system.new_match())
    records = drain_and_check(system)
    name, own = system.database_url.rpartition("/")[2], system.number("SELECT pg_backend_pid()")

    def failed():
        return [system.handler(each)["outcomes"]["failed"] for each in CONSUMERS]

    record = next(r for r in records if system.decode(r.value(), context(system.topic))["kind"] == "joined")
    before = failed()
    with psycopg.connect(postgres, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        others = (
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = %s AND pid <> %s"
        )
        admin.execute(others, [name, own])
        try:
            assert join(system, match).status_code == 503
            system.kafka.produce(system.topic, [(record.key(), record.value())])
            until(lambda: all(now > was for now, was in zip(failed(), before, strict=True)))
            assert system.api.get("/healthz").status_code == 200
        finally:
            admin.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")
    assert join(system, match).status_code == 201
    drain_and_check(system)


def test_a_full_outbox_refuses_invitations_then_joins_and_a_crash_loses_nothing(system):
    def limit_records_to(size):
        entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", system.topic, incremental_configs=[entry])
        system.kafka.admin.incremental_alter_configs([resource])[resource].result()

    matches = [system.new_match() for _ in range(3)]
    outbox_count = "SELECT count(*) FROM outbox"
    limit_records_to(1)
    until(lambda: invite(system, matches[0]).status_code == 503)
    assert system.number(outbox_count) == OUTBOX // 2
    responses = [join(system, matches[number % 3]) for number in range(OUTBOX // 2 + 1)]
    assert [response.status_code for response in responses] == [201] * (OUTBOX // 2) + [503]
    assert int(responses[-1].headers["Retry-After"]) >= 1
    assert system.number(outbox_count) == OUTBOX

    # The provider is slow, so that the kill comes after a call and before its row in `notified`. Kafka
    # refuses records again, so that there is also a join in the outbox at the kill.
    system.set_provider(latency=0.5)
    before = system.provider.get("/counts").json()["delivered"]
    limit_records_to(2**20)
    until(lambda: system.provider.get("/counts").json()["delivered"] > before)
    limit_records_to(1)
    until(lambda: join(system, system.new_match()).status_code == 201 and system.number(outbox_count))
    system.process.kill()
    system.process.wait()
    limit_records_to(2**20)
    system.set_provider()
    system.start_api()
    drain_and_check(system)


def test_a_slow_provider_ends_in_429_for_invitations_but_not_for_joins_and_recovers(
    kafka, postgres, registry
):
    with MatchSystem(kafka, postgres, registry) as system:
        system.start_watcher(max_age="6s")
        system.set_provider(latency=0.5)  # one key is served in order, so this is two a second
        match = system.new_match()
        until(lambda: invite(system, match).status_code == 429, 120, interval=0.03)
        assert join(system, match).status_code == 201
        assert system.api.get("/healthz").status_code == 200
        system.set_provider()
        until(lambda: system.budget() is None, 120, interval=0.3)
        until(lambda: all(invite(system, match).status_code == 202 for _ in range(20)), interval=0.5)


def test_the_policy_is_the_same_sentence_in_the_readme_and_the_config():
    sentence = "Under pressure it protects joins, then notifications and ranking, then analytics."
    for name in "README.md", "guardian.yaml", "settings.py":
        assert sentence in (ROOT / "consumers/match" / name).read_text()

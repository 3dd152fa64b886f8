"""The JVM client's tests that are too slow for `make test`: `make campaign-java` runs them."""

import re

import pytest
import yaml

from guardian.wire.signals import Budget, PriorityLimits
from tests.java import clients, streams
from tests.java.clients import INTERCEPTOR, assert_held_to, login, throttled
from tests.produce.budgets import BudgetPublisher
from tests.services import certificates, jvm, processes, programs, secured
from tests.services.ports import free_port
from tests.services.waiting import until

SPRING = [
    "org.springframework.boot:spring-boot-starter:3.4.5",
    "org.springframework.kafka:spring-kafka:3.3.5",
    "org.slf4j:slf4j-api:2.0.17",
]


def streams_libraries(version):
    return [
        jvm.classpath(f"kafka-streams-{version}", [f"org.apache.kafka:kafka-streams:{version}", jvm.LOGGER])
    ]


def publish(budgets, topic, limit, ttl=60):
    budget = Budget(version=1, topic=topic, watcher="test", limits=PriorityLimits(normal=limit), ttl=ttl)
    budgets.cluster.produce(budgets.topics.budgets, [budget.encode()])


def test_a_spring_app_is_held_back_by_its_properties_alone(secured_kafka, secured_budgets):
    topic = secured_kafka.create_topic()
    secured_budgets.set(topic, normal=100)
    settings = throttled(secured_budgets) | login(secured_kafka) | INTERCEPTOR
    options = [f"--spring.kafka.bootstrap-servers={settings.pop('bootstrap.servers')}"]
    options += [f"--spring.kafka.producer.properties.{pair}" for pair in clients.pairs(settings)]
    libraries = clients.classpath(jvm.classpath("spring-kafka-3.3.5", SPRING))
    with processes.scratch() as classes:
        jvm.compile_java([clients.HERE / "apps/SpringApp.java"], libraries, classes)
        run = processes.run(
            [*jvm.java(), "-cp", f"{libraries}:{classes}", "shop.SpringApp", topic, 700, *options]
        )
    assert_held_to(100, secured_kafka, topic, 700)
    assert secured_budgets.admitted(topic)
    assert "threads left: false" in run.stdout
    assert secured.PASSWORD not in run.stdout + run.stderr


@pytest.mark.parametrize("version", [jvm.OLDEST_CLIENTS, "3.9.1", jvm.KAFKA_VERSION])
@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once_v2"])
def test_streams_is_never_stalled(budgets, version, guarantee):
    # With one guarantee the poll's deadline comes first, and with the other the transaction's.
    settings = {"max.poll.interval.ms": 10_000} if guarantee == "at_least_once" else {}
    settings |= {"processing.guarantee": guarantee}
    streams.check_it_is_never_stalled(budgets, settings, streams_libraries(version))


def test_streams_is_never_stalled_under_its_own_group_protocol(budgets):
    streams.check_it_is_never_stalled(budgets, {"group.protocol": "streams", "max.poll.interval.ms": 10_000})


@pytest.mark.parametrize("guarantee", ["at_least_once", "exactly_once_v2"])
def test_streams_keeps_to_a_budget_over_tls_and_sasl(secured_kafka, secured_budgets, guarantee):
    source, output = secured_kafka.create_topic(), secured_kafka.create_topic()
    secured_kafka.produce(source, map(str, range(3000)))
    secured_budgets.set(output, normal=200)
    settings = login(secured_kafka) | {"processing.guarantee": guarantee}
    with streams.running(secured_budgets, source, output, 1, settings) as app:
        app.wait_until(lambda: secured_budgets.admitted(output) == 3000)
    # Streams gives its output the input's timestamps, so the reports tell the time.
    reports = [report for report in secured_budgets.demand(output) if report.priorities]
    assert sum(report.seconds for report in reports) >= 0.9 * (3000 - 200) / 200


@pytest.mark.parametrize("version", [jvm.OLDEST_CLIENTS, "3.9.1", "4.0.0", jvm.KAFKA_VERSION])
@pytest.mark.parametrize("wrapped", [False, True])
def test_each_version_on_java_11_with_a_client_certificate(
    secured_kafka, secured_budgets, classes, version, wrapped
):
    topic = secured_kafka.create_topic()
    secured_budgets.set(topic, normal=100)
    settings = {name: value for name, value in login(secured_kafka).items() if name.startswith("ssl.")}
    settings |= {"bootstrap.servers": secured_kafka.address("MTLS"), "security.protocol": "SSL"}
    settings |= {"ssl.keystore.type": "PKCS12", "ssl.keystore.location": secured_kafka.files / "client.p12"}
    settings |= {"ssl.keystore.password": certificates.STORE_PASSWORD}
    with clients.start("Sender", classes, version, java=[programs.java_11(), *jvm.LIGHT]) as process:
        sender = clients.Sender(process)
        sender.open(throttled(secured_budgets) | settings | {"transactional.id": topic}, wrapped=wrapped)
        sender("initTransactions")
        sender("beginTransaction")
        assert sender.send(topic, 400) == 400
        sender("commitTransaction")
        assert_held_to(100, secured_kafka, topic, 400)
        sender.wait_for_metric(topic, "AdmittedRecords", 400)
        sender("close")
        assert sender("leftovers") == []


@pytest.mark.parametrize("version", [jvm.OLDEST_CLIENTS, jvm.KAFKA_VERSION])
def test_it_follows_signal_topics_that_are_deleted_and_made_again(kafka, classes, version):
    budgets, topic = BudgetPublisher(kafka), kafka.create_topic()

    def obeys(limit):
        publish(budgets, topic, limit)
        sender.send(topic, 1)
        return sender("metric", topic, "normal", "BudgetRecordsPerSecond") == limit and budgets.demand(topic)

    with clients.start("Sender", classes, version) as process:
        sender = clients.Sender(process)
        sender.open(throttled(budgets) | {"guardian.start.wait.ms": 0})
        until(lambda: obeys(100))
        for limit, missed in (200, False), (300, True):
            for deleted in kafka.admin.delete_topics(list(budgets.topics[:2])).values():
                deleted.result()
            if missed:
                until(lambda: "does not exist; `guardian watch`" in sender.log)
            for name in budgets.topics[:2]:
                kafka.create_topic(name=name)
            until(lambda limit=limit: obeys(limit))


def test_it_returns_to_full_speed_when_budgets_stop(kafka, sender):
    budgets, topic = BudgetPublisher(kafka), kafka.create_topic()
    sender.open(throttled(budgets) | {"guardian.start.wait.ms": 0}, wrapped=True)
    until(lambda: publish(budgets, topic, 0, ttl=3) or not sender.send(topic, 1))
    until(lambda: sender.send(topic, 1000, "normal", 0) == 1000)
    sender.wait_for_metric(topic, "SignalLost", True)
    assert sender.log.count("returns to full speed") == 1


def test_it_outlasts_a_broker_that_is_killed(own_kafka, sender):
    budgets, topic = BudgetPublisher(own_kafka), own_kafka.create_topic()
    sender.open(throttled(budgets) | {"guardian.start.wait.ms": 0}, wrapped=True)
    until(lambda: publish(budgets, topic, 0, ttl=3) or not sender.send(topic, 1))
    own_kafka.stop_broker(kill=True)
    sender.wait_for_metric(topic, "SignalLost", True)
    until(lambda: "Kafka did not answer" in sender.log)
    own_kafka.start_broker()
    until(lambda: publish(budgets, topic, 0) or not sender.send(topic, 1))


def test_a_refused_login_is_logged_without_its_secret(secured_kafka, secured_budgets, sender):
    sender.open(throttled(secured_budgets) | login(secured_kafka, password="wr0ng-s3cret"))
    assert "Throttle: Kafka refused the credentials" in sender.log
    assert "wr0ng-s3cret" not in sender.log


def test_the_environment_overrides_the_mode_and_names_the_prefix(kafka, budgets, classes):
    topic = kafka.create_topic()
    budgets.set(topic, normal=0)
    variables = {"GUARDIAN_THROTTLE": "observe", "GUARDIAN_SIGNAL_PREFIX": budgets.prefix}
    with clients.start("Sender", classes, env=variables) as process:
        sender = clients.Sender(process)
        sender.open(kafka.settings | {"guardian.throttle": "enforce"}, wrapped=True)
        until(lambda: sender.send(topic, 1) and sender("metric", topic, "normal", "WouldRefuseRecords"))


def test_a_watcher_keeps_a_stock_consumer_fresh_under_a_tenfold_flood(kafka, guardian, tmp_path):
    topic, group, prefix = kafka.create_topic(8), kafka.unique("group"), kafka.unique("signals")
    rule = {"group": group, "topic": topic, "max_age": "30s", "capacity": 200}
    (tmp_path / "guardian.yaml").write_text(
        yaml.safe_dump({"kafka": kafka.settings, "signal_prefix": prefix, "protect": [rule]})
    )
    listen = ["--listen", f"127.0.0.1:{free_port()}"]
    guardian.spawn("watch", "-c", tmp_path / "guardian.yaml", *listen, env={"XDG_STATE_HOME": tmp_path})
    settings = kafka.settings | INTERCEPTOR | {"guardian.signal.prefix": prefix}
    command = jvm.kafka_command(clients.HERE / "apps/StockConsumer.java", kafka.bootstrap, group, topic, 200)
    with processes.spawn(command) as consumer:

        def ages():
            return [int(age) / 1000 for age in re.findall(r"^age (\d+)$", consumer.output, re.MULTILINE)]

        processes.run(clients.producer_performance(topic, 2000, settings, tmp_path, 100))
        processes.run(clients.producer_performance(topic, 20_000, settings, tmp_path, 2000), timeout=600)
        consumer.wait_until(lambda: len(ages()) == 22_000)
        print(f"The oldest record was {max(ages())} s old")
        assert max(ages()) < 45  # Without the jar it would be 90 s. The benchmarks measure it more closely.

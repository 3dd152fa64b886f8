"""The interceptor and the wrapper, on real Kafka."""

import pytest

from tests.java import clients
from tests.java.clients import INTERCEPTOR, assert_held_to, login, throttled
from tests.services import jvm, processes, secured
from tests.services.ports import free_port
from tests.services.waiting import until

HOUR = 3_600_000


def test_a_flood_from_kafkas_load_generator_is_held_back_over_tls_and_sasl(
    secured_kafka, secured_budgets, tmp_path
):
    topic = secured_kafka.create_topic()
    secured_budgets.set(topic, normal=200)
    settings = throttled(secured_budgets) | login(secured_kafka) | INTERCEPTOR
    run = processes.run(clients.producer_performance(topic, 900, settings, tmp_path))
    assert_held_to(200, secured_kafka, topic, 900)
    assert any(report.priorities["normal"].waited for report in secured_budgets.demand(topic))
    assert secured.PASSWORD not in run.stdout + run.stderr


def test_the_oldest_client_refuses_with_only_the_documented_rights(secured_kafka, secured_budgets, classes):
    topic, signals = secured_kafka.create_topic(), secured_budgets.topics
    rights = [
        ("Write", "Topic", topic),
        ("Read", "Topic", signals.budgets),
        ("Write", "Topic", signals.demand),
    ]
    user = secured_kafka.user(rights)["sasl.username"]
    secured_budgets.set(topic, normal=0)
    with clients.start("Sender", classes, jvm.OLDEST_CLIENTS) as process:
        sender = clients.Sender(process)
        sender.open(throttled(secured_budgets) | login(secured_kafka, user), wrapped=True)
        assert (sender.send(topic, 5), sender.send(topic, 3, "critical", 0)) == (0, 3)
        until(lambda: sender.send(topic, 1, "critical", 0) and secured_budgets.admitted(topic))
        sender("close")
        assert sender("leftovers") == []
        assert "Throttle:" not in sender.log


def test_the_wrapper_waits_or_refuses_by_priority(kafka, budgets, sender):
    topic = kafka.create_topic()
    budgets.set(topic, normal=50, low=0)
    sender.open(throttled(budgets) | {f"guardian.priority.{topic}": "low"}, wrapped=True)
    assert sender.send(topic, 7) == 0
    assert sender.send(topic, 40, "normal", HOUR, threads=4) == 160
    assert_held_to(50, kafka, topic, 160)
    sender.wait_for_metric(topic, "RefusedRecords", 7, "low")
    sender.wait_for_metric(topic, "AdmittedRecords", 160)
    sender.wait_for_metric(topic, "BudgetRecordsPerSecond", 50)
    until(lambda: budgets.admitted(topic) == 160)


def test_the_interceptor_sends_a_record_that_has_waited_its_longest(kafka, budgets, sender):
    topic = kafka.create_topic()
    budgets.set(topic, normal=0)
    sender.open(throttled(budgets) | {"guardian.max.wait.ms": 50})
    assert sender.send(topic, 4) == 4
    sender.wait_for_metric(topic, "OverrunRecords", 4)
    assert sender("metric", topic, "normal", "WaitedSeconds") >= 0.2


def test_a_callback_an_interrupt_and_close_are_never_kept_waiting(kafka, budgets, sender):
    free, stopped = kafka.create_topic(), kafka.create_topic()
    budgets.set(stopped, normal=0)
    sender.open(throttled(budgets) | {"guardian.max.wait.ms": HOUR, "guardian.priority": "normal"})
    assert sender("send-interrupted", stopped)[1] is True
    until(lambda: sender("metric", stopped, "normal", "OverrunRecords"))  # By now it has the metadata.
    assert sender("send-from-callback", free, stopped)
    assert sender("close-during-send", stopped)


def test_each_transaction_waits_for_a_third_of_its_timeout_and_commits(kafka, budgets, sender):
    topic = kafka.create_topic()
    budgets.set(topic, normal=0)
    transactional = {"transactional.id": kafka.unique("a:b"), "transaction.timeout.ms": 4500}
    sender.open(throttled(budgets) | transactional | {"guardian.max.wait.ms": HOUR})
    sender("initTransactions")
    for _ in range(2):
        sender("beginTransaction")
        assert sender.send(topic, 50) == 50
        sender("commitTransaction")
    sender.wait_for_metric(topic, "OverrunRecords", 100)
    assert sender("metric", topic, "normal", "WaitedSeconds") >= 2.9
    until(lambda: budgets.admitted(topic) == 100)  # So its own producer is in no transaction.


def test_observing_delays_nothing_and_malformed_signals_are_skipped(kafka, budgets, sender):
    topic = kafka.create_topic()
    budgets.set(topic, normal=0)
    sender.open(throttled(budgets) | {"guardian.throttle": "observe", "guardian.max.wait.ms": HOUR})
    until(lambda: sender.send(topic, 1) and sender("metric", topic, "normal", "WouldRefuseRecords"))
    kafka.produce(budgets.topics.budgets, [b"\xff", b"[" * 16_000, b"[" * 16_000, {"key": b"k"}])
    until(lambda: "it is empty" in sender.log)
    assert sender.log.count("it is not JSON") == 1
    budgets.set(topic, normal=7)
    sender.wait_for_metric(topic, "BudgetRecordsPerSecond", 7)
    assert until(lambda: budgets.demand(topic))[0].mode == "observe"


def test_without_the_right_to_read_budgets_it_produces_and_says_so(secured_kafka, secured_budgets, sender):
    topic = secured_kafka.create_topic()
    user = secured_kafka.user([("Write", "Topic", topic)])["sasl.username"]
    secured_budgets.set(topic, normal=0)
    sender.open(throttled(secured_budgets) | login(secured_kafka, user), wrapped=True)
    assert sender.send(topic, 100) == 100
    assert f"{secured_budgets.topics.budgets} is denied; grant Read" in sender.log


@pytest.mark.parametrize(
    ("settings", "logged"),
    [
        ({"guardian.signal.prefix": "absent"}, "absent.signal.budgets does not exist"),
        ({"guardian.throttle": "off"}, ""),
    ],
)
def test_without_signals_it_produces(kafka, budgets, sender, settings, logged):
    topic = kafka.create_topic()
    budgets.set(topic, normal=0)
    sender.open(throttled(budgets) | settings, wrapped=True)
    assert sender.send(topic, 100) == 100
    assert logged in sender.log
    assert ("guardian-throttle" in sender("leftovers")) == bool(logged)


def test_with_no_broker_it_starts_and_closes(sender):
    sender.open({"bootstrap.servers": f"127.0.0.1:{free_port()}", "guardian.start.wait.ms": 200})


def test_a_wrong_setting_is_named(kafka, sender):
    wrong = {
        "throttle": "on",
        "priority.orders": "top",
        "max.wait.ms": -1,
        "signal.prefix": "a b",
        "mode": "off",
    }
    for name, value in wrong.items():
        with pytest.raises(RuntimeError, match=f"ConfigException.*guardian.{name}"):
            sender.open(kafka.settings | {f"guardian.{name}": value})
    with pytest.raises(RuntimeError, match="both would count"):
        sender.open(kafka.settings | INTERCEPTOR | {"guardian.throttle": "off"}, wrapped=True)

"""The watcher's log of budgets, its stored capacities and its creation of topics, without Kafka."""

import logging
from concurrent.futures import Future

import pytest
from confluent_kafka import KafkaError, KafkaException

from guardian.control.rules import Rule
from guardian.kafka.topics import Sources, create_topic, layout_for
from guardian.service.budget_log import BudgetLog
from guardian.service.capacity_memory import MAX_ENTRIES, CapacityMemory
from guardian.wire.signals import TOPIC_CONFIGS
from tests.throttle.simulation.consumers import Group
from tests.throttle.simulation.producers import Load
from tests.throttle.simulation.runner import Scenario, Simulation

RULE = Rule(group="*", topic="*", max_age=30)


def test_large_changes_of_a_budget_are_logged_and_small_ones_are_not(caplog):
    caplog.set_level(logging.INFO, "guardian.throttle")
    scenario = Scenario(
        [Load({0: 200, 100: 2})], [Group(100, down=(40, 110))], {"stall_grace": 30}, seconds=130
    )
    budget_log = BudgetLog()
    for at, budget in Simulation(scenario).run().published:
        budget_log.update({(budget.group, budget.topic): budget}, at)
    assert 3 <= len(caplog.messages) <= 6
    assert any(": 5/s (enforce), from " in line and "only the floor" in line for line in caplog.messages)
    assert "no limit, as the group can take" in caplog.messages[-1]
    assert "s of backlog" in caplog.messages[-1]


def test_capacities_as_stored_are_readable_until_the_rule_names_another():
    memory = CapacityMemory("guardian-capacity:1:vWSr6kNIAAA=")
    assert memory.get(RULE, "billing", "orders") == 200
    assert memory.get(RULE.model_copy(update={"capacity": 50.0}), "billing", "orders") is None


@pytest.mark.parametrize(
    "text", ["", "other", *(f"guardian-capacity:1:{rest}" for rest in ("é", "AAAA", "/" * 11 + "="))]
)
def test_damaged_capacities_are_ignored(text):
    assert CapacityMemory(text).encode() == ""


def test_the_latest_capacities_fit_in_a_commit():
    memory = CapacityMemory("")
    memory.update((RULE, "billing", f"topic-{number}", 5.0) for number in range(MAX_ENTRIES + 1))
    assert len(memory.encode()) < 4096
    stored = CapacityMemory(memory.encode())
    assert [stored.get(RULE, "billing", f"topic-{number}") for number in (0, 1)] == [None, 5]


def test_a_signal_topic_does_without_segment_ms_where_that_is_refused():
    class Admin:
        def create_topics(self, topics, **options):
            [self.last], answer = topics, Future()
            if "segment.ms" in self.last.config:
                answer.set_exception(KafkaException(KafkaError(KafkaError.INVALID_CONFIG)))
            else:
                answer.set_result(None)
            return {self.last.topic: answer}

    admin, config = Admin(), TOPIC_CONFIGS[0]
    assert create_topic(admin, "budgets", layout_for(Sources(), 3, 1, config), config) is None
    assert admin.last.config.keys() == {"retention.ms", "cleanup.policy", "min.insync.replicas"}

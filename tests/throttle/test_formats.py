"""The example records in docs/signals.md are version 1, which every release must read and write."""

import json
import re
from pathlib import Path

import pytest

from guardian.control.rules import Rule
from guardian.produce.throttle.budgets import BudgetTable
from guardian.wire.signals import Budget, Demand, DemandCounts, Override, SignalTopics, UnreadableSignal

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "signals.md").read_text()


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def examples(title):
    found = re.findall(r"```json\n(.*?)```", section(title), re.DOTALL)
    assert found
    return [text.encode() for text in found]


@pytest.mark.parametrize(
    ("title", "kind"), [("Budgets", Budget), ("Demand", Demand), ("Overrides", Override)]
)
def test_examples_survive_a_round_trip_and_each_field_is_described(title, kind):
    full, *others = examples(title)
    assert json.loads(kind.decode(full).encode()) == json.loads(full)
    for example in others:
        assert kind.decode(example).model_dump(exclude_unset=True) == json.loads(example)
    for field in [*kind.model_fields, *(DemandCounts.model_fields if kind is Demand else ())]:
        assert f"`{field}`" in section(title)


def test_the_examples_act_as_the_page_says():
    table = BudgetTable("web", "enforce", 0, 0)
    limiting, crediting, withdrawing = map(Budget.decode, examples("Budgets"))
    table.receive(crediting, 0)
    assert table.limiter("orders", "normal", 0).enforced.tokens(0) == 4000
    table.receive(limiting, 0)
    assert table.status("orders", 0).limits == {"critical": float("inf"), "normal": 150, "low": 0}
    table.receive(withdrawing, 1)
    assert table.status("orders", 1) is None


def test_the_pages_name_each_topic_and_each_key_of_a_rule():
    assert all(f"`{topic}`" in PAGE for topic in SignalTopics.with_prefix())
    assert all(f"| `{key}` |" in (DOCS / "throttling.md").read_text() for key in Rule.model_fields)


def test_unknown_fields_are_ignored():
    assert Budget.decode(b'{"version": 1, "topic": "t", "watcher": "w", "new": [1]}').limits.normal is None


@pytest.mark.parametrize(
    "fields",
    [
        '"version": 2',
        '"version": 1, "limits": {"normal": -1}',
        '"version": 1, "limits": {"normal": NaN}',
        '"version": 1, "limits": {"normal": "5"}',
        '"version": 1, "credit": {"normal": {"rate": 5}}',
        '"version": 1, "ttl": 1e9',
        f'"version": 1, "reason": "{"x" * 20_000}"',
        '"ttl": 1',
    ],
    ids=lambda fields: fields[:45],
)
def test_an_invalid_budget_is_unreadable(fields):
    with pytest.raises(UnreadableSignal):
        Budget.decode(f'{{"topic": "t", "watcher": "w", {fields}}}'.encode())

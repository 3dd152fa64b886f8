"""Version 1 of each signal, byte for byte as release 0.1.0 wrote it."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from guardian.wire.signals import (
    Allowance,
    Budget,
    Demand,
    DemandCounts,
    Override,
    PriorityCredit,
    PriorityLimits,
)

Name = Annotated[str, Field(min_length=1, max_length=255)]
Amount = Annotated[float, Field(ge=0, le=1e12)]


class ReleasedBudget(BaseModel):
    """How release 0.1.0 decodes a budget."""

    model_config = ConfigDict(strict=True, frozen=True, allow_inf_nan=False)

    version: Literal[1]
    topic: Name
    watcher: Name
    group: Name | None = None
    mode: Literal["enforce", "observe"] = "enforce"
    limits: dict[Literal["critical", "normal", "low"], Amount | None] = {}
    ttl: Annotated[float, Field(ge=0, le=60)] = 15
    rate: Amount | None = None
    uncontrolled: Amount = 0
    reason: str = ""


def test_credit_changes_nothing_for_a_released_producer():
    plain = Budget(version=1, topic="orders", watcher="guardian", limits=PriorityLimits(low=5))
    credited = plain.model_copy(update={"credit": PriorityCredit(normal=Allowance(rate=300, depth=4000))})
    seen = ReleasedBudget.model_validate_json(credited.encode())
    assert seen == ReleasedBudget.model_validate_json(plain.encode())
    assert seen.limits == {"critical": None, "normal": None, "low": 5}


def test_a_budget_as_stored_is_readable():
    budget = Budget.decode(
        b'{"version":1,"topic":"orders","watcher":"guardian","group":"billing","mode":"enforce",'
        b'"limits":{"critical":null,"normal":150.0,"low":0.0},"ttl":15.0,"rate":500.0,"uncontrolled":0.0,'
        b'"reason":"the group can take 500/s"}'
    )
    assert (budget.topic, budget.watcher, budget.group) == ("orders", "guardian", "billing")
    assert (budget.mode, budget.limits, budget.ttl) == ("enforce", PriorityLimits(normal=150, low=0), 15)
    assert (budget.rate, budget.uncontrolled, budget.reason) == (500, 0, "the group can take 500/s")
    assert budget.credit == PriorityCredit()


def test_a_demand_as_stored_is_readable():
    demand = Demand.decode(
        b'{"version":1,"topic":"orders","producer":"web-1","mode":"enforce","seconds":1.002,'
        b'"priorities":{"normal":{"admitted":150.0,"refused":351.0,"would_refuse":0.0,"waited":0.25}}}'
    )
    assert (demand.topic, demand.producer, demand.seconds) == ("orders", "web-1", 1.002)
    assert demand.mode == "enforce"
    assert demand.priorities == {"normal": DemandCounts(admitted=150, refused=351, waited=0.25)}


def test_an_unknown_priority_in_a_demand_is_ignored():
    demand = Demand.decode(
        b'{"version":1,"topic":"orders","producer":"web-1","seconds":1,'
        b'"priorities":{"bulk":"any","low":{"admitted":5}}}'
    )
    assert demand.priorities == {"low": DemandCounts(admitted=5)}


def test_an_override_as_stored_is_readable():
    override = Override.decode(
        b'{"version":1,"topic":"orders","rate":200.0,"seconds":900.0,"reason":"failover"}'
    )
    assert (override.topic, override.rate, override.seconds, override.reason) == (
        "orders",
        200,
        900,
        "failover",
    )

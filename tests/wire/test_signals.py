"""Version 1 of each signal, byte for byte as release 0.1.0 wrote it."""

from guardian.wire.signals import Budget, Demand, DemandCounts, Override, PriorityLimits


def test_a_budget_as_stored_is_readable():
    budget = Budget.decode(
        b'{"version":1,"topic":"orders","watcher":"guardian","group":"billing","mode":"enforce",'
        b'"limits":{"critical":null,"normal":150.0,"low":0.0},"ttl":15.0,"rate":500.0,"uncontrolled":0.0,'
        b'"reason":"the group can take 500/s"}'
    )
    assert (budget.topic, budget.watcher, budget.group) == ("orders", "guardian", "billing")
    assert (budget.mode, budget.limits, budget.ttl) == ("enforce", PriorityLimits(normal=150, low=0), 15)


def test_a_demand_as_stored_is_readable():
    demand = Demand.decode(
        b'{"version":1,"topic":"orders","producer":"web-1","mode":"enforce","seconds":1.002,'
        b'"priorities":{"normal":{"admitted":150.0,"refused":351.0,"would_refuse":0.0,"waited":0.25}}}'
    )
    assert (demand.topic, demand.producer, demand.seconds) == ("orders", "web-1", 1.002)
    assert demand.priorities == {"normal": DemandCounts(admitted=150, refused=351, waited=0.25)}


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

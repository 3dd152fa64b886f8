import pytest

from tests.campaign.plan import BROKER, FAULTS, GRACEFUL, Plan
from tests.campaign.run import run
from tests.services import kafka as kafka_service


@pytest.mark.timeout(600)
@pytest.mark.campaign
def test_guarantees_hold_through_every_kind_of_fault_on_three_brokers(tmp_path):
    plan = Plan(records=30_000, faults=len(FAULTS), longest_delay=0.5, longest_outage=2.5)
    with kafka_service.start(3, BROKER) as cluster:
        result, faults = run(cluster, plan, tmp_path, log=print)
    assert not result.violations
    assert {fault.kind for fault in faults} == {kind.removesuffix("+recreate") for kind in FAULTS}
    assert result.dead_lettered > 0
    assert result.handled + result.dead_lettered >= plan.records


@pytest.mark.parametrize(
    ("protocol", "handler"),
    [
        ("cooperative", "waiting"),
        pytest.param("eager", "waiting", marks=pytest.mark.campaign),
        pytest.param("kip-848", "waiting", marks=pytest.mark.campaign),
        pytest.param("eager", "quick-threads", marks=pytest.mark.campaign),
    ],
)
def test_graceful_stops_and_joins_repeat_nothing(kafka, tmp_path, protocol, handler):
    plan = Plan(
        records=20_000, faults=4, protocol=protocol, handler=handler, kinds=GRACEFUL, longest_outage=2
    )
    result, _ = run(kafka, plan, tmp_path, log=print)
    assert not result.violations
    assert not result.repeats
    assert result.handled + result.dead_lettered >= plan.records


@pytest.mark.campaign
def test_the_checker_catches_an_early_commit(kafka, tmp_path):
    plan = Plan(records=40_000, faults=2, kinds=("stop",), backlog=0.9)
    result, _ = run(kafka, plan, tmp_path, module="tests.campaign.early_commit", log=print)
    assert result.violations["lost"]


@pytest.mark.parametrize(
    "option_off", [False, pytest.param(True, marks=pytest.mark.campaign)], ids=["on", "off"]
)
def test_kills_repeat_outputs_unless_exactly_once_is_on(kafka, tmp_path, option_off):
    plan = Plan(records=15_000, faults=2, kinds=("kill",), backlog=0.9, exactly_once=True)
    result, _ = run(kafka, plan, tmp_path, option_off=option_off, log=print)
    assert set(result.violations) - {"output order"} == ({"repeated output"} if option_off else set())
    assert option_off or not result.violations

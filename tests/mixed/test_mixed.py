"""One test, so that one worker starts one cluster. `python -m tests.mixed` is the long version."""

import json
import time

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.mixed import checker, watcher
from tests.services import mixed
from tests.services.waiting import until

READINGS = {
    "lag": "guardian_group_lag_records",
    "age": "guardian_group_age_seconds",
    "produce_rate": "guardian_group_produce_rate",
    "drain_rate": "guardian_group_drain_rate",
}


@pytest.mark.timeout(900)
def test_the_watcher_reads_jvm_clients_correctly_and_survives_a_broker_restart(tmp_path, guardian):
    rule = {"group": "share", "topic": mixed.EVENTS, "max_age": "10m"}
    with mixed.start() as cluster, watcher.start(cluster, tmp_path, protect=[rule]) as watch:
        kafka = cluster.kafka
        wait_for_verdicts(watch)
        assert checker.check_verdicts(list(watch.evidence.responses)) == []
        assert_share_group_is_served_and_protected(watch.http)
        share = ["-b", kafka.bootstrap, "-g", "share"]

        def printed_with_rates():  # On a busy machine, Kafka's responses on a share group can time out.
            groups = json.loads(guardian("lag", *share, "--json").stdout)["groups"]
            return [group for group in groups if group["drain_rate"] is not None]

        (printed,) = until(printed_with_rates, 240)
        assert_has_all_readings(printed)

        kafka.stop_broker(index := kafka.coordinator("share"))
        kafka.start_broker(index)
        kafka.elect_preferred_leaders()
        wait_until_correct(watch)

        assert watch.stop_clients_and_check_lag() == []
        lag = next(group["lag"] for group in watch.get_groups().report["groups"] if group["group"] == "share")
        for limit, status in (lag, 0), (lag - 1, 2):
            checked = guardian("check", *share, "--max-lag", limit)
            assert checked.returncode == status, checked.stdout
            assert f"lag={lag} age=" in checked.stdout
        assert watch.process.poll() is None


def wait_for_verdicts(watch):
    """Wait until each group has a verdict. For `manual`, which commits each minute, one more commit is enough."""

    def seen():
        return checker.verdicts(list(watch.evidence.responses))

    def all_have_verdicts():
        commits = {each.offsets["manual", mixed.EVENTS, 0].committed for each in watch.evidence.references}
        known = {group for group, counts in seen().items() if set(counts) - {"unknown"}}
        return (
            len(commits) > 1 and known | {"manual"} >= set(mixed.KINDS) and seen()["slow"]["falling_behind"]
        )

    until(all_have_verdicts, 240, interval=1, message=seen)


def wait_until_correct(watch):
    """How long this takes is checked only by the long run, on an otherwise idle machine."""
    since, evidence = time.time(), watch.evidence

    def reasons():
        responses = [each for each in evidence.responses if each.time > since]
        return {checker.why_wrong(each, evidence.references, since) for each in responses}

    until(lambda: watch.process.poll() is not None or None in reasons(), 120, interval=0.5, message=reasons)
    assert watch.process.poll() is None, watch.process.output


def assert_has_all_readings(group):
    assert group["kind"] == "share"
    assert group["verdict"] not in checker.WARNINGS, group["evidence"]
    assert [name for name in READINGS if group[name] is None] == []
    assert group["drain_rate"] > 0


def assert_share_group_is_served_and_protected(http):
    (group,) = http.get("/api/v1/groups", params={"group": "share"}).json()["groups"]
    assert_has_all_readings(group)
    assert (group["verdict"], group["max_age"]) == ("healthy", 600)
    assert [group["produce_rate"], group["drain_rate"]] == pytest.approx([mixed.RATE] * 2, rel=0.25)

    metrics = {
        (sample.name, sample.labels.get("verdict")): sample.value
        for family in text_string_to_metric_families(http.get("/metrics").text)
        for sample in family.samples
        if sample.labels.get("consumergroup") == "share"
    }
    assert [name for name in READINGS.values() if (name, None) not in metrics] == []
    assert metrics["guardian_group_drain_rate", None] == pytest.approx(mixed.RATE, rel=0.25)
    assert metrics["guardian_group_verdict", "healthy"] == 1

    def throttle():
        state = http.get("/api/v1/throttle").json()
        return (
            state["publishing"],
            [(each["group"], each["topic"]) for each in state["topics"]],
            # A share group request waits for other brokers, and sometimes times out on a busy machine.
            [error for error in state["errors"] if "in time" not in error],
        )

    until(lambda: throttle() == (True, [("share", mixed.EVENTS)], []), 120, interval=0.5, message=throttle)

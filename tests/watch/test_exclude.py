"""`--exclude` and `--exclude-topic`, from Kafka itself and through a watcher."""

import json
from types import SimpleNamespace

import pytest
import yaml

from guardian.errors import GuardianError
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.service.source import open_source
from guardian.service.watcher_client import WatcherClient
from guardian.watch.scope import Scope
from guardian.watch.watcher import Watcher
from tests.services.ports import free_port
from tests.services.waiting import until


@pytest.fixture
def shop(kafka):
    """Groups with a lag of 3 on `orders` and of 40 on `scratch`: `both`, `noisy` on both, and `only` on scratch."""
    prefix = kafka.unique("shop")
    both, noisy, only, orders, scratch = (
        f"{prefix}.{n}" for n in ("both", "noisy", "only", "orders", "scratch")
    )
    for topic, lag, groups in (orders, 3, [both, noisy]), (scratch, 40, [both, noisy, only]):
        kafka.produce(kafka.create_topic(name=topic), [b"x"] * (lag + 1))
        for group in groups:
            kafka.commit(group, topic, {0: 1})
    return SimpleNamespace(
        all=f"{prefix}.*", both=both, noisy=noisy, only=only, orders=orders, scratch=scratch
    )


@pytest.fixture(params=["kafka", "watcher"])
def watcher(request, kafka, shop):
    """The URL of a watcher, or None."""
    if request.param == "kafka":
        yield None
        return
    with Service(Config(kafka=kafka.settings, listen="0", groups=[shop.all], interval=0.2)) as service:
        until(lambda: len(lags(service)) == 3)
        yield service.url


def lags(source):
    try:
        return {group.group: group.lag for group in source.report().groups}
    except GuardianError:
        return {}


def test_lag_check_and_top_leave_out_what_is_excluded(kafka, guardian, shop, watcher):
    source = ["--watcher", watcher] if watcher else ["-b", kafka.bootstrap, "--window", "0"]

    def lag(*options):
        report = json.loads(guardian("lag", *source, "--json", *options, check=True).stdout)
        assert report["errors"] == []
        return {group["group"]: group["lag"] for group in report["groups"]}

    exclusions = "--exclude", "*.noisy", "--exclude-topic", "*.scratch"
    assert lag("-g", shop.all, "--exclude", shop.noisy) == {shop.both: 43, shop.only: 40}
    assert lag("-g", shop.all, *exclusions) == {shop.both: 3}
    named = "-g", shop.both, "-g", "absent.noisy", "-t", shop.orders, "-t", "absent.scratch"
    assert lag(*named, *exclusions) == {shop.both: 3}

    check = "check", *source, "-g", shop.all, "--max-lag", "10"
    assert (guardian(*check).returncode, guardian(*check, *exclusions).returncode) == (2, 0)

    scope = Scope([shop.all], excluded_groups=["*.noisy"], excluded_topics=["*.scratch"])
    with open_source(kafka.settings, watcher, scope) as live:
        assert until(lambda: lags(live)) == {shop.both: 3}
        assert until(lambda: live.report(history=5).groups[0].history)


def test_watch_adds_its_options_to_the_file_and_keeps_what_is_protected(kafka, guardian, shop, tmp_path):
    settings = {
        "groups": [shop.all],
        "exclude": ["*.noisy"],
        "protect": [{"group": shop.both, "topic": shop.orders, "max_age": "1h"}],
        "signal_prefix": kafka.unique("signals"),
        "listen": f"127.0.0.1:{free_port()}",
    }
    (path := tmp_path / "guardian.yaml").write_text(yaml.safe_dump(settings))
    process = guardian.spawn(
        "watch", "-b", kafka.bootstrap, "-c", path, "--exclude", "*.both", "--exclude-topic", shop.all
    )
    assert process.wait_until(lambda: lags(WatcherClient(settings["listen"]))) == {shop.both: 3}
    assert f"does not apply to what is protected: '{shop.both}'" in process.output


@pytest.mark.parametrize("option", ["--exclude", "--exclude-topic"])
def test_an_empty_exclusion_is_refused(guardian, option):
    result = guardian("lag", option, "")
    assert (result.returncode, f"'{option}': it needs a name" in result.stderr) == (2, True)


def test_a_live_group_that_reads_only_excluded_topics_is_left_out(kafka, shop, join):
    group = kafka.unique("live")
    join(group, shop.orders)
    with Watcher(kafka.settings, Scope([f"{group}*"], excluded_topics=[shop.orders]), timeout=30) as watcher:
        report = watcher.read()
    assert (report.groups, report.errors) == ([], [])

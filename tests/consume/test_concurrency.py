import random
from statistics import mean

import pytest

from guardian.consume.backpressure.concurrency import AutoLimit


def limits(auto, clock, servers, service, seconds, noise):
    """The limit over time, against a downstream that serves `servers` calls at once and queues the rest."""
    seen, end = [], clock[0] + seconds
    while clock[0] < end:
        latency = service * max(1, auto.limit / servers)
        clock[0] += latency / auto.limit
        took = latency * noise.uniform(0.7, 1.3)
        auto.observe(clock[0] - took, clock[0], succeeded=True, saturated=True)
        seen.append(auto.limit)
    return seen[len(seen) // 2 :]


@pytest.mark.parametrize("servers", [3, 20, 150])
def test_the_limit_finds_the_downstreams_size_and_follows_it(servers):
    auto, clock, noise = AutoLimit(), [0.0], random.Random(servers)
    for size, service in (servers, 0.05), (max(1, servers // 4), 0.2), (servers, 0.05):
        settled = limits(auto, clock, size, service, 120, noise)
        assert mean(min(limit, size) for limit in settled) >= 0.9 * size
        assert mean(settled) <= 2 * size


def test_the_limit_stays_while_it_is_not_reached():
    auto = AutoLimit()
    for now in range(1000):
        auto.observe(now, now + 0.01, succeeded=True, saturated=False)
    assert auto.limit == AutoLimit().limit


def test_quick_refusals_lower_the_limit():
    auto, noise = AutoLimit(), random.Random(0)
    for tick in range(20_000):
        accepted = noise.random() < 10 / auto.limit
        auto.observe(tick / 100, tick / 100 + 0.01, succeeded=accepted, saturated=True)
    assert 5 <= auto.limit <= 15

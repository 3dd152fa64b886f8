import pytest

from guardian.consume.backpressure.headroom import Headroom, high_mark
from guardian.pools.adapters import PoolUsage


def simulate(before, holding, after, *, others=0, concurrency=200, size=20):
    """Handlers hold a connection for part of their milliseconds. Returns the peak use and the last second's starts."""
    headroom, running, peak, starts = Headroom(), {}, 0, 0

    def used(now):
        return others + sum(before <= now - start < before + holding for start in running.values())

    for now in range(4000):
        for holder in [
            holder for holder, start in running.items() if now - start >= before + holding + after
        ]:
            del running[holder]
            headroom.release(holder)
        headroom.measure(PoolUsage(used(now), size), now / 1000)
        while headroom.room >= 1 and len(running) < concurrency:
            running[holder := object()] = now
            headroom.reserve(holder, now / 1000)
            starts += now >= 3000
        headroom.measure(PoolUsage(used(now), size), now / 1000)
        peak = max(peak, used(now))
    return peak, starts


@pytest.mark.parametrize("before", [0, 1, 10, 50])
@pytest.mark.parametrize("others", [0, 10])
def test_the_mark_holds_though_handlers_take_their_connection_late(before, others):
    peak, starts = simulate(before, 50, 0, others=others)
    assert peak <= 18
    assert starts >= 0.45 * (18 - others) * 20


@pytest.mark.parametrize(("before", "after"), [(0, 198), (100, 98), (198, 0)])
def test_a_running_handler_does_not_count_as_a_connection(before, after):
    peak, starts = simulate(before, 2, after)
    assert peak <= 18
    assert starts >= 950


def test_a_pool_of_two_or_more_keeps_a_connection_for_others():
    assert [high_mark(size) for size in (1, 2, 3, 10, 20)] == [1, 1, 2, 9, 18]

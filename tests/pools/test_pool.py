import asyncio
import threading

import pytest

from guardian import Pool, PoolTimeout
from tests.services.waiting import until_async


async def test_threads_and_tasks_share_the_slots_in_order_of_arrival():
    pool, served = Pool(1), []

    def on_thread():
        with pool:
            served.append("thread")

    async def on_loop():
        async with pool:
            served.append("task")

    async with pool:
        threading.Thread(target=on_thread).start()
        await until_async(lambda: pool.waiting == 1)
        task = asyncio.create_task(on_loop())
        await until_async(lambda: pool.waiting == 2)
    await task
    assert (served, pool.used) == (["thread", "task"], 0)


async def test_the_wait_is_bounded():
    pool = Pool(1, max_wait="20ms", name="provider")
    with pool:
        with pytest.raises(PoolTimeout, match="provider: none of 1 slots"), pool:
            pass
        with pytest.raises(PoolTimeout):
            async with pool:
                pass
    assert (pool.used, pool.waiting) == (0, 0)


def test_the_number_of_waiters_is_bounded():
    pool = Pool(1, max_waiting=0)
    with pool, pytest.raises(PoolTimeout, match="all 1 slots"), pool:
        pass


@pytest.mark.parametrize("slot_arrives_first", [False, True])
async def test_a_cancelled_waiter_leaks_no_slot(slot_arrives_first):
    pool = Pool(1)
    async with pool:
        waiter = asyncio.create_task(pool.__aenter__())
        await until_async(lambda: pool.waiting)
        if not slot_arrives_first:
            waiter.cancel()
            await asyncio.wait([waiter])
    waiter.cancel()
    await asyncio.wait([waiter])
    assert (waiter.cancelled(), pool.used, pool.waiting) == (True, 0, 0)

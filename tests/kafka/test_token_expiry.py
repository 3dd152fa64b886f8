import asyncio
import time

import pytest

from guardian import AsyncProducer, Producer
from tests.services import tokens
from tests.services.waiting import until_async

LIFETIME = 6


@pytest.mark.parametrize("source", ["endpoint", "callback"])
async def test_watcher_consumer_and_producers_keep_working_after_their_tokens_expire(source, shop):
    with tokens.start(LIFETIME) as issuer:
        endpoint = {
            "sasl.oauthbearer.token.endpoint.url": issuer.url,
            "sasl.oauthbearer.client.id": tokens.CLIENT_ID,
            "sasl.oauthbearer.client.secret": tokens.CLIENT_SECRET,
        }
        settings = {
            "bootstrap.servers": shop.cluster.address("SASL"),
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "OAUTHBEARER",
        } | (endpoint if source == "endpoint" else {"oauth_cb": issuer.issue})
        async_producer = AsyncProducer(settings, signal_prefix=shop.prefix)

        async def everything_works(plain, watcher, records):
            since = time.time()
            plain.produce(shop.topic, b"plain")  # never polled, as in a program that only fires and forgets
            await (await async_producer.produce(shop.topic, b"async"))

            def watcher_saw_the_commit():
                groups = shop.lags(watcher) and watcher.report().groups
                return groups and [p.committed for t in groups[0].topics for p in t.partitions] == [records]

            def a_new_budget_came():
                status = plain.throttle.status(shop.topic)
                return status and status.age < time.time() - since

            await until_async(watcher_saw_the_commit, interval=0.2)
            await until_async(a_new_budget_came)
            assert len(shop.handled) == records

        with shop.watcher(settings) as watcher, Producer(settings, signal_prefix=shop.prefix) as plain:
            async with shop.consuming(settings):
                await everything_works(plain, watcher, 2)
                await asyncio.sleep(max(issuer.expiries) + 1 - time.time())  # every token so far expires
                await everything_works(plain, watcher, 4)
        await async_producer.close()

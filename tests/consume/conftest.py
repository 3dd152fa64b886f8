import asyncio
import textwrap

import pytest

from guardian import App
from guardian.wire import dead_letter
from tests.services.waiting import until_async

PROTOCOLS = {
    "eager": {},
    "cooperative": {"partition.assignment.strategy": "cooperative-sticky"},
    "kip-848": {"group.protocol": "consumer"},
}


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return PROTOCOLS[request.param]


class Group:
    """A consumer group of this test's own."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.name = cluster.unique("group")

    def app(self, kafka=None, **options):
        return App(self.name, kafka=self.cluster.settings | (kafka or {}), **options)

    async def committed(self, topic):
        return await asyncio.to_thread(self.cluster.committed, self.name, topic)

    async def commits(self, topic, total):
        """Wait until the offsets committed on a topic add up to `total`."""

        async def reached():
            return sum((await self.committed(topic)).values()) == total

        await until_async(
            reached, 120, interval=0.3, message=lambda: self.cluster.committed(self.name, topic)
        )

    def metadata(self, topic, partition=0):
        _, metadata = self.cluster.commits(self.name, topic).get(partition, (None, ""))
        return metadata.removesuffix("\0")

    def letters_topic(self, topic):
        return dead_letter.topic_name(topic, self.name)

    def letters(self, topic):
        name = self.letters_topic(topic)
        return self.cluster.read(name) if name in self.cluster.admin.list_topics(timeout=30).topics else []


@pytest.fixture
def group(kafka):
    return Group(kafka)


@pytest.fixture
def own_group(own_kafka):
    return Group(own_kafka)


@pytest.fixture
def write_app(tmp_path):
    """Writes billing.py into `tmp_path`."""
    return lambda source: (tmp_path / "billing.py").write_text(textwrap.dedent(source))

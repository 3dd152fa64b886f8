import asyncio
import contextlib
import re
from pathlib import Path

import pytest

from guardian import App, GuardianError, NeverRetry
from guardian.service.config import Config
from guardian.service.service import Service

DOCS_PAGE = Path(__file__).parents[2] / "docs/connecting.md"


class Shop:
    """A topic, a group and signal topics of one test's own, on the secured broker."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.topic, self.group = cluster.create_topic(), cluster.unique("group")
        self.prefix = cluster.unique("signal")
        self.dead_letters = f"{self.topic}.{self.group}.dlq"
        self.handled = []

    def rights(self, role):
        """The role's rows in the manual."""
        rows = re.findall(rf"^\| {role} \| (.+?) \| (\w+) \| `(.+?)` \|", DOCS_PAGE.read_text(), re.MULTILINE)
        assert rows, f"the manual has no role {role}"
        names = {"TOPIC": self.topic, "GROUP": self.group, "WATCHER": "guardian", "guardian": self.prefix}
        return [
            (operation, resource, ".".join(names.get(part, part) for part in name.split(".")))
            for operations, resource, name in rows
            for operation in operations.split(", ")
        ]

    def user(self, role, *, without=None):
        """The settings of a user with the role's ACLs, except those on names that start with `without`."""
        return self.cluster.user(
            [acl for acl in self.rights(role) if not (without and acl[2].startswith(without))]
        )

    def watcher(self, settings):
        rule = {"group": self.group, "topic": self.topic, "max_age": "1h"}
        config = {"kafka": settings, "groups": [self.group], "interval": 0.5, "protect": [rule]}
        return Service(Config.parse(config | {"signal_prefix": self.prefix}), serve=False)

    def lags(self, watcher):
        with contextlib.suppress(GuardianError):  # before its first reading
            return [group.lag for group in watcher.report().groups]

    @contextlib.asynccontextmanager
    async def consuming(self, settings):
        app = App(self.group, kafka=settings, grace=5)

        @app.handler(self.topic, name=self.group)
        async def handle(record):
            if record.value == b"bad":
                raise NeverRetry("bad")
            self.handled.append(record.value)

        async with app.running():
            yield app

    async def committed(self):
        return (await asyncio.to_thread(self.cluster.committed, self.group, self.topic)).get(0)


@pytest.fixture
def shop(secured_kafka):
    return Shop(secured_kafka)

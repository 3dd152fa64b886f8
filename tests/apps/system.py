"""The match system's processes, on services that are already running."""

import contextlib
import resource
import sys
import uuid
from pathlib import Path

import httpx
import psycopg

from tests.services import processes
from tests.services.command import PROGRAM
from tests.services.ports import free_port, listening

ROOT = Path(__file__).parents[2]

_NO_REUSE = httpx.Limits(max_keepalive_connections=0)  # the server may close an idle connection at any moment


def new_database(postgres):
    name = f"apps_{uuid.uuid4().hex[:10]}"
    with psycopg.connect(postgres, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
    return f"{postgres.rpartition('/')[0]}/{name}"


class MatchSystem(contextlib.ExitStack):
    """The API with its consumers, and the provider. `api` and `provider` are HTTP clients of them."""

    def __init__(self, kafka, postgres, registry, name=None, **settings):
        super().__init__()
        self.kafka, self.name = kafka, name or kafka.unique("match")
        self.port, self._provider_port = free_port(), free_port()
        self.url, self.provider_url = (
            f"http://127.0.0.1:{port}" for port in (self.port, self._provider_port)
        )
        self.database_url = new_database(postgres)
        self.topic = kafka.create_topic(4, name=f"{self.name}.events")
        settings |= {
            "name": self.name,
            "database_url": self.database_url,
            "registry_url": registry,
            "provider_url": self.provider_url,
        }
        self._env = {f"MATCH_{key.upper()}": value for key, value in settings.items()} | {
            "GUARDIAN_BOOTSTRAP_SERVERS": kafka.bootstrap,
            "GUARDIAN_SIGNAL_PREFIX": self.name,
        }

    def __enter__(self):
        # 2,000 players need 2,000 sockets on each side.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
        with contextlib.ExitStack() as undo:
            undo.push(self)
            self.api, self.provider = (
                self.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=60, limits=_NO_REUSE))
                for url in (self.url, self.provider_url)
            )
            self._database = self.enter_context(psycopg.connect(self.database_url, autocommit=True))
            provider = self._serve("consumers.match.provider:api", self._provider_port)
            self.start_api()
            provider.wait_until(lambda: listening(self._provider_port))
            undo.pop_all()
        return self

    def start_api(self):
        self.process = self._serve("consumers.match.api:api", self.port)
        self.process.wait_until(lambda: listening(self.port))

    def start_watcher(self, max_age="20s"):
        """Run `guardian watch` on the system's own guardian.yaml, and return the URL of its budgets."""
        rules = (ROOT / "consumers/match/guardian.yaml").read_text()
        rules = rules.replace(" match.", f" {self.name}.").replace("20s", max_age)
        config, port = self.enter_context(processes.scratch()) / "guardian.yaml", free_port()
        config.write_text(f"{rules}\nlisten: 127.0.0.1:{port}\ntopics: [{self.topic}]\n")
        self.watcher = self.enter_context(processes.spawn([PROGRAM, "watch", "-c", config], env=self._env))
        self.watcher.wait_until(lambda: listening(port))
        self._throttle_url = f"http://127.0.0.1:{port}/api/v1/throttle"
        return self._throttle_url

    def budget(self):
        """The topic's budget in records a second, or None if it has none."""
        topics = self.api.get(self._throttle_url).json()["topics"]
        return topics[0]["budget"] if topics else None

    def rows(self, query, *arguments):
        return self._database.execute(query, arguments or None).fetchall()

    def number(self, query, *arguments):
        return self.rows(query, *arguments)[0][0]

    def new_match(self):
        return self.api.post("/matches").raise_for_status().json()["id"]

    def set_provider(self, **condition):
        self.provider.put("/condition", json=condition).raise_for_status()

    def handler(self, consumer):
        """The status of a consumer's handler."""
        handlers = self.api.get("/status").json()[f"{self.name}.{consumer}"]["handlers"]
        return handlers[0] if handlers else None

    def _serve(self, target, port):
        command = [sys.executable, "-m", "uvicorn", target, "--port", port, "--no-access-log"]
        return self.enter_context(processes.spawn(command, env=self._env, cwd=ROOT))

"""Fixtures for real services. All but `own_kafka` serve the whole run, so use unique names on them."""

import contextlib
import os
import tempfile
import uuid

import hypothesis
import pytest

from tests.services import kafka as kafka_service
from tests.services import postgres as postgres_service
from tests.services import redis as redis_service
from tests.services import registry as registry_service
from tests.services import secured, sharing
from tests.services.cluster import Cluster
from tests.services.command import Guardian

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=100,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), derandomize=False, max_examples=5000
)
hypothesis.settings.load_profile("quick")


def pytest_configure(config):
    # A developer's own settings must not point a test at a real cluster.
    for name in [name for name in os.environ if name.startswith("GUARDIAN_")]:
        del os.environ[name]
    stack = contextlib.ExitStack()
    config.add_cleanup(stack.close)
    state = tempfile.TemporaryDirectory(prefix="guardian-state-", ignore_cleanup_errors=True)
    os.environ["XDG_STATE_HOME"] = stack.enter_context(state)
    if not hasattr(config, "workerinput"):
        stack.enter_context(sharing.host())


@pytest.fixture(autouse=True)
def _own_state_directory():
    """A watcher keeps its history here, so it finds none from another test. The directory is made on use."""
    shared = os.environ["XDG_STATE_HOME"]
    os.environ["XDG_STATE_HOME"] = os.path.join(shared, uuid.uuid4().hex)
    yield
    os.environ["XDG_STATE_HOME"] = shared


@pytest.fixture(scope="session")
def kafka():
    """A `Cluster`. TEST_KAFKA names a running broker to use, which saves the start."""
    if address := os.environ.get("TEST_KAFKA"):
        return Cluster(address)
    return sharing.service(kafka_service.start)


@pytest.fixture
def own_kafka():
    """A broker of this test's own, which it may stop."""
    with kafka_service.start() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def secured_kafka():
    """A `SecuredCluster`: TLS, SASL and ACLs."""
    return sharing.service(secured.start)


@pytest.fixture(scope="session")
def postgres():
    """A database's URL."""
    return sharing.service(postgres_service.start)


@pytest.fixture(scope="session")
def redis_url():
    return sharing.service(redis_service.start)


@pytest.fixture(scope="session")
def registry():
    """A schema registry's URL."""
    return sharing.service(registry_service.start)


@pytest.fixture
def guardian():
    """`guardian("lag", "-b", ...)` runs the command to its end, and `guardian.spawn(...)` starts it."""
    with Guardian() as command:
        yield command

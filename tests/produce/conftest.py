import pytest
from prometheus_client import REGISTRY

from tests.produce.budgets import publishing
from tests.services.ports import free_port


@pytest.fixture(scope="module")
def publisher(kafka):
    with publishing(kafka) as budgets:
        yield budgets


@pytest.fixture
def budgets(publisher, monkeypatch):
    monkeypatch.setenv("GUARDIAN_SIGNAL_PREFIX", publisher.prefix)
    return publisher


@pytest.fixture
def topic(kafka):
    return kafka.create_topic()


@pytest.fixture
def admitted(topic):
    """The records that this process's throttles have admitted to `topic`. Final once they have closed."""
    name = "guardian_producer_admitted_records_total"
    return lambda priority="normal": REGISTRY.get_sample_value(name, {"topic": topic, "priority": priority})


@pytest.fixture
def unreachable():
    """Settings for a broker that is down."""
    return {"bootstrap.servers": f"127.0.0.1:{free_port()}", "log_level": 0}

import pytest

from tests.java import clients
from tests.produce.budgets import publishing


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    clients.compile_programs(folder)
    return folder


@pytest.fixture
def budgets(kafka):
    with publishing(kafka) as publisher:
        yield publisher


@pytest.fixture
def secured_budgets(secured_kafka):
    with publishing(secured_kafka) as publisher:
        yield publisher


@pytest.fixture(scope="module")
def sender_process(classes):
    with clients.start("Sender", classes) as process:
        yield process


@pytest.fixture
def sender(sender_process):
    """A `Sender` on the newest kafka-clients. Its producer must leave nothing behind."""
    sender = clients.Sender(sender_process)
    yield sender
    sender("close")
    assert sender("leftovers") == []

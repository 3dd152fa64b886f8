import contextlib

import pytest

from tests.history.running import Running


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.db"


@pytest.fixture
def start(path):
    """`start(**settings)` is a `Running` on this test's file."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(Running(**{"path": path} | options))

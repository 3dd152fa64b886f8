import importlib
import os
import sys

import pytest


@pytest.fixture
def load(monkeypatch):
    """Imports an application anew, with these variables, and returns its app."""

    def unload():
        for name in [name for name in sys.modules if name.partition(".")[0] == "consumers"]:
            del sys.modules[name]

    def load(name, variables):
        unload()
        monkeypatch.setattr(os, "environ", os.environ | {key: str(value) for key, value in variables.items()})
        return importlib.import_module(f"consumers.{name}").app

    yield load
    unload()

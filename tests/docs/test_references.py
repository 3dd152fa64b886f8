"""The reference tables in the docs match the code, and every link resolves."""

import ast
import dataclasses
import inspect
import re

import pytest
from prometheus_client import REGISTRY

import guardian
from guardian.consume.group.settings import consumer_settings
from guardian.consume.handler import Handler, HandlerOptions
from guardian.control.rules import Rule
from guardian.history.history import History
from guardian.history.metrics import HistoryCollector
from guardian.history.settings import HistorySettings
from guardian.service import metrics
from guardian.service.config import Config
from guardian.service.throttle_metrics import ThrottleCollector
from tests.docs.pages import PAGES, ROOT, read, rows


def documented_defaults(heading):
    cells = rows("docs/settings.md", heading)
    return {name: ast.literal_eval(default.strip("`") or "...") for name, (default, _) in cells.items()}


def test_handler_options():
    defaults = {
        f.name: ... if f.default is dataclasses.MISSING else f.default for f in dataclasses.fields(Handler)
    }
    assert documented_defaults("Handler") == {name: defaults[name] for name in HandlerOptions.__annotations__}


def test_app_arguments():
    parameters = [p for p in inspect.signature(guardian.App).parameters.values() if p.name != "clock"]
    assert documented_defaults("App") == {
        p.name: ... if p.default is p.empty else p.default for p in parameters
    }


def test_client_properties():
    own = {"group.id": "g", "enable.auto.commit": False, "enable.partition.eof": True}
    expected = documented_defaults("The consumer's client properties") | own
    assert consumer_settings({}, "g", Handler.max_in_flight) == expected


def test_variables():
    source = "".join(path.read_text() for path in ROOT.glob("guardian/**/*.py"))
    documented = {name.removesuffix("<PROPERTY>") for name in rows("docs/settings.md", "Variables")}
    assert set(re.findall(r"\bGUARDIAN_[A-Z_]+", source)) == documented


def test_the_watchers_keys():
    assert rows("docs/throttling.md", "Rules").keys() == Rule.model_fields.keys()
    assert [
        key for key in Config.model_fields if not re.search(f"`{key}`|\n{key}:", read("docs/watching.md"))
    ] == []


def test_metrics():
    for name in guardian.__all__:  # each part registers its metrics when it is imported
        getattr(guardian, name)
    idle = {"watcher": "", "publishing": False, "errors": [], "signal_age": None, "topics": []}
    families = [*REGISTRY.collect(), *ThrottleCollector(lambda: idle).collect()]
    families += HistoryCollector(History(HistorySettings(enabled=False))).collect()
    names = {f.name + "_total" * (f.type == "counter") for f in families if not f.name.endswith("_created")}
    names |= {f"guardian_group_{metric.name}" for metric in metrics.READINGS.values()}
    names |= set(re.findall(r'"((?:kafka|guardian)_\w+[a-z])"', read("guardian/service/metrics.py")))
    assert {name for name in names if name.startswith(("kafka_", "guardian_"))} == rows(
        "docs/metrics.md"
    ).keys()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]

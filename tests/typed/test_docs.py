"""Runs the examples of docs/types.md, which assert their own results, and Guardian's in docs/migrating.md."""

import pytest

from guardian import testing
from tests.docs.pages import blocks


def run(code):
    exec(code, names := {"__name__": __name__})
    return names


@pytest.mark.parametrize("code", blocks("docs/types.md", "python"), ids=lambda code: "")
def test_an_example_handles_its_record(code):
    assert run(code)["result"].handled == 1


def test_the_migrated_consumer_writes_its_invoice():
    app = run(blocks("docs/migrating.md", "python")[0])["app"]
    [output] = testing.run(app, [testing.record("orders", '{"total": 5}', "a")]).produced
    assert output[:3] == ("invoices", b'{"due":5}', b"a")


def test_the_hooks_example_closes_its_client():
    [names] = [run(code) for code in blocks("docs/consuming.md", "python") if "httpx" in code]
    names["app"].handler("orders")(print)
    testing.run(names["app"], [])
    assert names["client"].is_closed

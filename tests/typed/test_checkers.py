"""mypy and pyright must report exactly the lines that are marked, and nothing in the documented examples."""

import json
import re
import subprocess
import sys
from pathlib import Path

from tests.docs.pages import ROOT, blocks

PROGRAM = """
from collections.abc import AsyncIterator, Sequence
from typing import Annotated, Any, Literal, assert_type

from pydantic import BaseModel, Field

from guardian import App, Record, testing


class Order(BaseModel):
    kind: Literal["order"]
    total: int


class Refund(BaseModel):
    kind: Literal["refund"]


Event = Annotated[Order | Refund, Field(discriminator="kind")]
app = App("billing")


@app.handler("a", concurrency=5)
async def typed(record: Record[Order, str]) -> None:
    assert_type(record.key, str)
    print(record.value.total)
    print(record.value.totl)  # wrong
    app.produce("out", record.value, key=record.key, encode=Order.model_dump_json)


@app.handler("b")
def tombstones(record: Record[Order | None]) -> None:
    print(record.value.total)  # wrong


@app.handler("c")
def events(record: Record[Event]) -> None:
    print(record.value.total)  # wrong
    if record.value.kind == "order":
        print(record.value.total)


@app.handler("d", decode=Event, decode_key=list[int])
def bare(record: Record) -> None:
    assert_type(record.value, Any)


@app.handler("e", batch=5)
async def batch(records: list[Record[Order]]) -> None:
    assert_type(records[0].value, Order)


def sequence(records: Sequence[Record[Order]]) -> None: ...
def value(order: Order) -> None: ...
def two(record: Record, other: int) -> None: ...


app.handler("f", batch=5)(sequence)
app.handler("g")(batch)  # wrong
app.handler("h", batch=5)(typed)  # wrong
app.handler("i")(value)  # wrong
app.handler("j")(two)  # wrong
app.handler("k", concurency=5)  # wrong
app.on_startup(value)  # wrong


@app.on_startup
async def hook() -> AsyncIterator[None]:
    yield


assert_type(testing.run(app, [], hooks=False).values("out", Order), list[Order])
"""


def test_both_checkers_find_each_mistake_and_no_other(tmp_path, monkeypatch):
    (tmp_path / "program.py").write_text(PROGRAM)
    for number, example in enumerate(blocks("docs/types.md", "python")):
        (tmp_path / f"example_{number}.py").write_text(example)
    (tmp_path / "pyrightconfig.json").write_text(json.dumps({"extraPaths": [str(ROOT)]}))
    (tmp_path / "mypy.ini").write_text(f"[mypy]\nstrict = True\nmypy_path = {ROOT}\nfollow_imports = silent")
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # Or it would look for a newer version.
    commands = [["mypy", "."], ["pyright", "--pythonpath", sys.executable]]
    checkers = [
        subprocess.Popen([sys.executable, "-m", *command], cwd=tmp_path, stdout=subprocess.PIPE, text=True)
        for command in commands
    ]
    marked = {("program.py", n) for n, line in enumerate(PROGRAM.split("\n"), 1) if line.endswith("# wrong")}
    for output in [checker.communicate()[0] for checker in checkers]:
        errors = re.findall(r"(\S+\.py):(\d+):(?:\d+ -)? error", output)
        assert {(Path(path).name, int(line)) for path, line in errors} == marked, output

"""The contestants, what each guarantees as it is set up here, and the environments that they run in."""

import functools
import hashlib
import os
import shutil
import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path

import click

from tests.services import processes, programs

ROOT = Path(__file__).parents[2]

_CONFLUENT, _UVLOOP = "confluent-kafka==2.16.2", "uvloop==0.24.0"
# Guardian itself is imported from the checkout.
_OWN = (*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], _CONFLUENT, _UVLOOP)


@dataclass(frozen=True)
class Contestant:
    label: str
    module: str
    requirements: tuple[str, ...]
    guarantees: str
    variant: str = ""
    ordered: bool = True  # whether it claims key order, which is then checked
    kind: str = "peer"  # or "bare", or "guardian"


_guardian = Contestant("Guardian", "with_guardian", _OWN, "at least once, key order", kind="guardian")
_poll = Contestant("bare `poll()` loop", "with_confluent", _OWN, "none", kind="bare")
_arroyo = Contestant(
    "Arroyo 2.48", "with_arroyo", ("sentry-arroyo==2.48.0", _CONFLUENT), "at least once, serial"
)
_faststream = Contestant(
    "FastStream 0.7.8",
    "with_faststream",
    ("faststream[kafka]==0.7.8", "aiokafka==0.14.0", _UVLOOP),
    "acknowledges first, serial",
)

FIELD = {
    "guardian": _guardian,
    "guardian-threads": replace(_guardian, label="Guardian, plain `def`", variant="threads"),
    "guardian-batch": replace(_guardian, label="Guardian, batches", variant="batch"),
    "poll": _poll,
    "consume": replace(_poll, label="bare `consume()` loop", variant="consume"),
    "aiokafka": Contestant(
        "bare aiokafka 0.15 loop", "with_aiokafka", ("aiokafka==0.15.0", _UVLOOP), "none", kind="bare"
    ),
    "quix": Contestant(
        "Quix Streams 3.28",
        "with_quix",
        ("quixstreams==3.28.1", "confluent-kafka==2.12.2"),
        "at least once, serial",
    ),
    "arroyo": _arroyo,
    "arroyo-threads": replace(
        _arroyo, label="Arroyo 2.48, threads", guarantees="at least once, no order", ordered=False
    ),
    "faststream": _faststream,
    "faststream-workers": replace(
        _faststream,
        label="FastStream 0.7.8, workers",
        guarantees="acknowledges first, no order",
        ordered=False,
    ),
    "faststream-batch": replace(_faststream, label="FastStream 0.7.8, batches", variant="batch"),
    "pyrallel": Contestant(
        "Pyrallel 1.0",
        "with_pyrallel",
        ("pyrallel-consumer==1.0.0", _CONFLUENT, _UVLOOP),
        "at least once, key order",
    ),
}


def default_python() -> str:
    """All contestants run on one Python, and Pyrallel needs 3.12."""
    if sys.version_info >= (3, 12):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = next(pyenv.glob("versions/3.12.*/bin/python"), None) or shutil.which("python3.12")
    if not found:
        raise click.UsageError("Pyrallel needs Python 3.12 or later; name one with --python")
    return str(found)


@functools.cache
def environment(python: str, requirements: tuple[str, ...]) -> Path:
    """The interpreter of a cached environment that holds these requirements alone."""

    def fill(folder: Path) -> None:
        click.echo(f"Installing {requirements[0]} and what goes with it", err=True)
        processes.run([python, "-m", "venv", folder])
        processes.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements], timeout=900)

    digest = hashlib.sha256(repr((python, requirements)).encode()).hexdigest()[:12]
    return programs.cached(f"contestant-{digest}", fill) / "bin/python"

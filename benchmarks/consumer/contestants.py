"""The contestants: how each is set up here, what it then guarantees, and how it is installed."""

import functools
import hashlib
import os
import shutil
import sys
import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import click

from tests.services import jvm, processes, programs

ROOT = Path(__file__).parents[2]

_JAVA_OPTIONS = ("-Xmx1g", "-XX:+UseParallelGC")
_CONFLUENT = "confluent-kafka==2.16.2"
# What the handlers use, in the same versions for every Python contestant.
_SHARED = ("aiohttp==3.14.5", "asyncpg==0.32.0", "pydantic==2.12.5", "uvloop==0.24.0")
# Guardian itself is imported from this checkout.
_GUARDIAN = (*tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"], _CONFLUENT)


@dataclass(frozen=True)
class Contestant:
    label: str
    program: str  # a file in programs/
    requirements: tuple[str, ...]  # for pip, or for Maven if the program is Java
    guarantees: str
    settings: str
    variant: str = ""  # for a program that has several forms
    ordered: bool = True  # whether it promises key order, which is then checked
    kind: Literal["guardian", "peer", "baseline"] = "peer"
    timed: tuple[float, float] = (0.15, 0.85)  # the part of its records over which its rate is taken


_quix = Contestant(
    "Quix Streams 3.28",
    "with_quix.py",
    ("quixstreams==3.28.1", "confluent-kafka==2.12.2"),
    "at least once, one record at a time",
    "Raw bytes for keys and values; `fetch.queue.backoff.ms=10`. It has no concurrency within a process.",
)
_faststream = Contestant(
    "FastStream 0.7.8, batches",
    "with_faststream.py",
    ("faststream[kafka]==0.7.8", "aiokafka==0.14.0"),
    "at least once, one batch at a time",
    "aiokafka on uvloop; logging, validation and decoding off; batches of up to 5,000; `NACK_ON_ERROR`, "
    "which commits after each batch",
    variant="batches",
)

CONTESTANTS = {
    "guardian": Contestant(
        "Guardian",
        "with_guardian.py",
        (*_GUARDIAN, "opentelemetry-sdk==1.46.2"),
        "at least once, key order",
        "`guardian run --listen`, with its defaults but for the workload's `concurrency`, `batch` and `decode`",
        kind="guardian",
    ),
    "limit": Contestant(
        "The limit",
        "from_memory.py",
        _GUARDIAN,
        "the handler alone, with no Kafka",
        "The same handler on uvloop, with Guardian's batch size and concurrency, fed from a list in memory",
        ordered=False,
        kind="baseline",
    ),
    "quix": _quix,
    "quix-exactly-once": replace(
        _quix,
        label="Quix Streams 3.28, exactly once",
        guarantees="exactly once, one record at a time",
        settings='The same, with `processing_guarantee="exactly-once"`',
    ),
    "quix-sink": replace(
        _quix,
        label="Quix Streams 3.28, sink",
        guarantees="at least once, one batch at a time",
        settings="A `BatchingSink`, with `commit_every=5000`",
        variant="sink",
    ),
    "quix-concurrent": replace(
        _quix,
        label="Quix Streams 3.28, concurrent sink",
        guarantees="at least once, no order; concurrency is user code",
        settings="The same sink, with code of the benchmark's own that makes a batch's calls concurrently",
        variant="concurrent",
        ordered=False,
    ),
    "faststream-batches": _faststream,
    "faststream-concurrent": replace(
        _faststream,
        label="FastStream 0.7.8, concurrent batches",
        guarantees="at least once, no order; concurrency is user code",
        settings="The same batches, with code of the benchmark's own that makes a batch's calls concurrently",
        variant="concurrent",
        ordered=False,
    ),
    "faststream-partitions": replace(
        _faststream,
        label="FastStream 0.7.8, workers",
        guarantees="at least once, one call for each partition",
        settings="`max_workers=8` and `NACK_ON_ERROR`. Each worker is then a member of the group, so more than "
        "one for each partition would idle. Only `ACK_FIRST`, which can lose records, runs more at once.",
        variant="partitions",
    ),
    "faststream-ack-first": replace(
        _faststream,
        label="FastStream 0.7.8, `ACK_FIRST` batches",
        guarantees="may commit before handling",
        settings="Batches of up to 1,000, with its default `ACK_FIRST`, which commits on a timer",
        variant="ack first",
    ),
    "arroyo": Contestant(
        "Arroyo 2.48",
        "with_arroyo.py",
        ("sentry-arroyo==2.48.0", _CONFLUENT),
        "at least once, no order",
        "`RunTaskInThreads`, with ten pending calls and one `http.client` connection a thread; "
        "`fetch.queue.backoff.ms=10`",
        ordered=False,
    ),
    "pyrallel": Contestant(
        "Pyrallel 1.0",
        "with_pyrallel.py",
        ("pyrallel-consumer==1.0.0", _CONFLUENT),
        "at least once, key order",
        "Its async engine on uvloop; `max_in_flight` for concurrency; `poll_batch_size=100`; metrics off",
    ),
    "parallel-consumer": Contestant(
        "parallel-consumer 0.5.3.3 (Java)",
        "WithParallelConsumer.java",
        ("io.confluent.parallelconsumer:parallel-consumer-core:0.5.3.3", "org.slf4j:slf4j-simple:2.0.13"),
        "at least once, key order",
        "`KEY` order; a buffer of 40,000 records, polls of 5,000 and fetches of 128 kB a partition; the parallel "
        "collector with a 1 GB heap; the default JIT, which warms up on the first half of a longer backlog",
        timed=(0.5, 0.85),
    ),
    "poll": Contestant(
        "A bare `poll()` loop",
        "with_confluent.py",
        _GUARDIAN,
        "none",
        "confluent-kafka with automatic commits; `fetch.queue.backoff.ms=10`",
        kind="baseline",
    ),
}


def default_python() -> str:
    """All Python contestants run on one version, and Pyrallel needs 3.12."""
    if sys.version_info >= (3, 12):
        return sys.executable
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = next(pyenv.glob("versions/3.12.*/bin/python"), None) or shutil.which("python3.12")
    if not found:
        raise click.UsageError("Pyrallel needs Python 3.12 or later; name one with --python")
    return str(found)


def install(contestant: Contestant, python: str) -> list[str | Path]:
    """Install a contestant in the tests' cache, unless it is there, and return the command that runs it."""
    source = Path(__file__).parent / "programs" / contestant.program
    if source.suffix == ".java":
        return [*jvm.java(_JAVA_OPTIONS), "-cp", _compile(source, contestant.requirements), source.stem]
    interpreter = _environment(python, (*contestant.requirements, *_SHARED))
    module = f"{__package__}.programs.{source.stem}"
    if contestant.kind == "guardian":
        return [interpreter, "-m", "guardian", "run", f"{module}:app", "--listen", "127.0.0.1:0"]
    return [interpreter, "-m", module]


@functools.cache
def _environment(python: str, requirements: tuple[str, ...]) -> Path:
    """The interpreter of a virtual environment that holds only these requirements."""

    def create(folder: Path) -> None:
        processes.run([python, "-m", "venv", folder])
        processes.run([folder / "bin/python", "-m", "pip", "install", "--quiet", *requirements], timeout=900)

    return programs.cached(_cache_name(python, requirements), create) / "bin/python"


def _compile(source: Path, artifacts: tuple[str, ...]) -> str:
    """Return the class path."""
    jars = jvm.classpath(_cache_name(artifacts), artifacts)

    def run_javac(folder: Path) -> None:
        javac = [*jvm.java(), "--module", "jdk.compiler/com.sun.tools.javac.Main"]
        listed = os.pathsep.join(map(str, Path(jars).parent.iterdir()))  # only the launcher expands *
        processes.run([*javac, "-proc:none", "-cp", listed, "-d", folder, source])

    classes = programs.cached(_cache_name(artifacts, source.read_text()), run_javac)
    return f"{classes}{os.pathsep}{jars}"


def _cache_name(*inputs: object) -> str:
    return f"contestant-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"

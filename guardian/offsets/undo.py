"""Commits as arguments of `guardian offsets set`, and the command that restores a group's."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from urllib.parse import quote, unquote

from guardian.consume.group.committed import Committed
from guardian.errors import ConfigError
from guardian.offsets.group import GroupOffsets
from guardian.offsets.plan import Move

_ARGUMENT = re.compile(r"([0-9]{1,9})=(?:none|([0-9]{1,18})(?:,(-1|[0-9]{1,9}),(.*))?)")
# The properties that are known to hold no secret, and the values that only say where one is.
_PUBLIC_NAME = re.compile(
    r"security\.protocol|sasl\.(mechanisms?|username)|client\.(id|dns\.lookup)|.+\.(location|type|algorithm)"
    r"|(aws|socket|enable|broker)\..+|debug"
)
_REFERENCE = re.compile(r"\$\{(env|file|dir):[^}]+\}")


def parse_commits(arguments: Iterable[str]) -> dict[int, Committed]:
    """Each is PARTITION=OFFSET, PARTITION=OFFSET,EPOCH,METADATA with percent escapes, or PARTITION=none."""
    commits = {}
    for argument in arguments:
        if not (match := _ARGUMENT.fullmatch(argument)):
            raise ConfigError(f"{argument[:60]!r} is not PARTITION=OFFSET or PARTITION=none")
        number, offset, epoch, metadata = match.groups()
        if int(number) in commits:
            raise ConfigError(f"partition {number} is given twice")
        commits[int(number)] = (
            Committed(int(offset), unquote(metadata or ""), int(epoch or -1)) if offset else Committed()
        )
    return commits


def connection_options(
    address: str, file: str | None, properties: Sequence[str]
) -> tuple[list[str], list[str]]:
    """The options that reach the same cluster, and the names of the -X properties left out as possible secrets."""
    options, withheld = ["-b", address], []
    if file:
        options += ["-F", os.path.abspath(os.path.expanduser(file))]
    for pair in properties:
        name, _, value = (part.strip() for part in pair.partition("="))
        if _PUBLIC_NAME.fullmatch(name) or _REFERENCE.fullmatch(value):
            options += ["-X", pair]
        elif name not in ("bootstrap.servers", "metadata.broker.list"):
            withheld.append(name)
    return options, withheld


def command(offsets: GroupOffsets, moves: Sequence[Move], connection: Sequence[str]) -> str:
    words = ["guardian", "offsets", "set", "-g", offsets.group, "-t", offsets.topic, *connection]
    if offsets.topic_id:
        words += ["--topic-id", str(offsets.topic_id)]
    words += [_argument(move.partition.number, move.partition.commit) for move in moves if move.changes]
    return " ".join(map(_quoted, [*words, "--execute"]))


def _argument(number: int, commit: Committed) -> str:
    if commit.offset < 0:
        return f"{number}=none"
    if not commit.metadata and commit.leader_epoch < 0:
        return f"{number}={commit.offset}"
    return f"{number}={commit.offset},{commit.leader_epoch},{quote(commit.metadata or '', safe=':+/=')}"


def _quoted(word: str) -> str:
    """Control characters must not reach the terminal. bash and zsh read them back from `$'...'`."""
    if word.isprintable():
        return shlex.quote(word)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(word)) + "'"

"""What the campaign tells every handler call about the world outside it.

The text is the target of a symbolic link, which is replaced atomically and read in one system call.
"""

import os
from typing import NamedTuple

from tests.campaign.plan import IGNORED_PERCENT


class Conditions(NamedTuple):
    output_topic: str
    outage: str = ""  # how the downstream fails now
    ignored_percent: int = IGNORED_PERCENT


def write(path, conditions):
    draft = path.with_suffix(".new")
    draft.symlink_to(",".join(map(str, conditions)))
    draft.replace(path)


def read(path):
    output_topic, outage, ignored_percent = os.readlink(path).split(",")
    return Conditions(output_topic, outage, int(ignored_percent))

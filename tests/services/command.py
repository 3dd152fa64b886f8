"""Runs the `guardian` command as a user would, in a process of its own."""

import contextlib
import sys
from pathlib import Path

from tests.services import processes

PROGRAM = Path(sys.executable).with_name("guardian")


class Guardian(contextlib.ExitStack):
    def __call__(self, *arguments, timeout=120, check=False, **options):
        """Run it to its end: `.returncode`, `.stdout` and `.stderr`. Takes `env`, `cwd` and `input`."""
        return processes.run([PROGRAM, *arguments], timeout=timeout, check=check, **options)

    def spawn(self, *arguments, **options):
        """Start it, and return a `processes.Process` that is killed when the test ends."""
        return self.enter_context(processes.spawn([PROGRAM, *arguments], **options))

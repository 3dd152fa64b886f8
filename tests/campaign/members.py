"""The consumer processes of a campaign. Each has a unique name, and its own journal and log."""

import contextlib
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

from tests.services import processes

_ROOT = Path(__file__).parents[2]


class GroupConsumer:
    def __init__(self, name, process, journal):
        self.name = name
        self.process = process
        self.journal = journal
        self.reserved = False  # a fault is using it or has ended it, so no other fault may pick it

    @property
    def has_started(self):
        """Its startup hook has run, so it is about to join the group."""
        return self.journal.with_suffix(".started").exists()

    @property
    def has_worked(self):
        return self.journal.stat().st_size > 0

    @property
    def working(self):
        return self.has_worked and time.time() - self.journal.stat().st_mtime < 0.25


class Members(contextlib.ExitStack):
    def __init__(self, folder, module, kafka, env, code=None):
        """`code` is a folder with another version of the `guardian` package."""
        super().__init__()
        properties = [f"-X{name}={value}" for name, value in kafka.items()]
        self._command = [sys.executable, "-P", "-m", module, "run", "tests.campaign.app:app", *properties]
        self._folder = folder
        # -P keeps the working directory from coming before these.
        self._env = env | {"PYTHONPATH": os.pathsep.join(str(path) for path in (code, _ROOT) if path)}
        self._numbers = itertools.count()
        self.all = []
        self.bad_exits = []

    @property
    def available(self):
        return [member for member in self.all if not member.reserved]

    def start(self):
        name = f"member-{next(self._numbers):03}"
        journal = self._folder / f"{name}.journal"
        journal.touch()
        with journal.with_suffix(".log").open("w") as log:
            env = self._env | {"CAMPAIGN_JOURNAL": journal}
            spawning = processes.spawn(self._command, env=env, cwd=_ROOT, stdout=log, stderr=log)
            member = GroupConsumer(name, self.enter_context(spawning), journal)
        self.all.append(member)
        return member

    def stop(self, member):
        """Send SIGTERM, and record a bad exit unless the process ends cleanly."""
        member.reserved = True
        member.process.terminate()
        try:
            status = member.process.wait(60)
        except subprocess.TimeoutExpired:
            member.process.kill()
            status = "none within 60 s"
        # One that is still importing has no signal handler yet.
        if status and (member.has_worked or status != -15):
            self.bad_exits.append(f"{member.name}: status {status} after SIGTERM")

    def check(self):
        for member in self.available:
            if member.process.poll() is not None and not member.reserved:
                log = member.journal.with_suffix(".log").read_text()[-4000:]
                raise RuntimeError(
                    f"{member.name} exited unexpectedly with status {member.process.returncode}:\n{log}"
                )

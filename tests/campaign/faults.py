"""Inflicts a plan's faults. Each runs its course on a thread, so they overlap."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.campaign.checker import Fault
from tests.campaign.plan import SESSION_TIMEOUT
from tests.services.waiting import until

_PATIENCE = 120
_ONE_AT_A_TIME = {"broker", "outage", "join"}


class Faults:
    def __init__(self, cluster, members, folder, say):
        self._cluster = cluster
        self._members = members
        self._outage = folder / "outage"
        self._say = say
        self.begun = 0
        self.done = []

    def inflict(self, steps):
        with ThreadPoolExecutor(len(steps)) as threads:
            courses, latest = [], {}
            for step in steps:
                family = step.kind.partition("-")[0]
                if family in _ONE_AT_A_TIME and family in latest:
                    latest[family].result()
                if not step.hasty:
                    self._victim(step)
                time.sleep(step.delay / 4 if step.hasty else step.delay)
                victim = self._victim(step)
                victim.taken = step.kind in ("kill", "stop", "freeze")
                latest[family] = threads.submit(self._run, step, victim)
                courses.append(latest[family])
                self.begun += 1
            for course in courses:
                course.result()

    def _victim(self, step):
        def candidates():
            self._members.check()
            return [m for m in self._members.free if (m.has_worked if step.hasty else m.working)]

        found = until(candidates, _PATIENCE, message="no consumer is at work")
        return found[step.choice % len(found)]

    def _run(self, step, member):
        if step.kind.startswith("broker"):
            index = step.choice % len(self._cluster.nodes)
            self._record(step, f"broker-{index}", lambda: self._restart_broker(index, step))
        elif step.kind == "outage":
            self._record(step, "downstream", lambda: self._fail_all(step.length / 2))
        elif step.kind == "join":
            joiner = self._members.start()
            self._record(step, joiner.name, lambda: self._stay(joiner, step.length))
        else:
            act = {"kill": self._kill, "stop": self._stop, "freeze": self._freeze}[step.kind]
            self._record(step, member.name, lambda: act(member))

    def _record(self, step, victim, act):
        self._say(f"{step.kind} {victim}")
        start = time.monotonic()
        act()
        self.done.append(Fault(step.kind, victim, start, time.monotonic()))

    def _kill(self, member):
        member.process.kill()
        member.process.wait()
        self._members.start()

    def _stop(self, member):
        self._members.stop(member)
        self._members.start()

    def _freeze(self, member):
        member.process.send_signal(signal.SIGSTOP)
        time.sleep(SESSION_TIMEOUT + 1.5)
        member.process.send_signal(signal.SIGCONT)
        member.taken = False

    def _stay(self, joiner, length):
        joiner.taken = True
        until(
            lambda: joiner.has_worked,
            _PATIENCE,
            message=lambda: f"{joiner.name} was given no work; its exit status is {joiner.process.poll()}",
        )
        time.sleep(length)
        self._members.stop(joiner)

    def _fail_all(self, length):
        self._outage.touch()
        time.sleep(length)
        self._outage.unlink()

    def _restart_broker(self, index, step):
        self._cluster.stop_broker(index, kill=step.kind == "broker-kill")
        self._cluster.start_broker(index)

"""Injects a plan's faults. Each runs on its own thread, so they overlap."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.campaign.checker import Fault
from tests.campaign.plan import SESSION_TIMEOUT
from tests.services.waiting import until

_TIMEOUT = 120
_ONE_AT_A_TIME = {"broker", "outage", "join"}


class FaultInjector:
    def __init__(self, cluster, members, folder, log):
        self._cluster = cluster
        self._members = members
        self._outage = folder / "outage"
        self._log = log
        self.started = 0
        self.done = []

    def inject(self, steps):
        with ThreadPoolExecutor(len(steps)) as threads:
            futures, latest = [], {}
            for step in steps:
                family = step.kind.partition("-")[0]
                if family in _ONE_AT_A_TIME and family in latest:
                    latest[family].result()
                if not step.immediate:
                    self._pick_target(step)
                time.sleep(step.delay / 4 if step.immediate else step.delay)
                target = self._pick_target(step)
                target.reserved = step.kind in ("kill", "stop", "freeze")
                latest[family] = threads.submit(self._run, step, target)
                futures.append(latest[family])
                self.started += 1
            for future in futures:
                future.result()

    def _pick_target(self, step):
        def candidates():
            self._members.check()
            return [m for m in self._members.available if (m.has_worked if step.immediate else m.working)]

        found = until(candidates, _TIMEOUT, message="no consumer is handling records")
        return found[step.choice % len(found)]

    def _run(self, step, member):
        if step.kind.startswith("broker"):
            index = step.choice % len(self._cluster.nodes)
            self._record(step, f"broker-{index}", lambda: self._restart_broker(index, step))
        elif step.kind == "outage":
            self._record(step, "downstream", lambda: self._fail_all(step.duration / 2))
        elif step.kind == "join":
            joiner = self._members.start()
            self._record(step, joiner.name, lambda: self._stop_after_work(joiner, step.duration))
        else:
            action = {"kill": self._kill, "stop": self._stop, "freeze": self._freeze}[step.kind]
            self._record(step, member.name, lambda: action(member))

    def _record(self, step, target, action):
        self._log(f"{step.kind} {target}")
        start = time.monotonic()
        action()
        self.done.append(Fault(step.kind, target, start, time.monotonic()))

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
        member.reserved = False

    def _stop_after_work(self, joiner, duration):
        joiner.reserved = True
        until(
            lambda: joiner.has_worked,
            _TIMEOUT,
            message=lambda: f"{joiner.name} was given no work; its exit status is {joiner.process.poll()}",
        )
        time.sleep(duration)
        self._members.stop(joiner)

    def _fail_all(self, duration):
        self._outage.touch()
        time.sleep(duration)
        self._outage.unlink()

    def _restart_broker(self, index, step):
        self._cluster.stop_broker(index, kill=step.kind == "broker-kill")
        self._cluster.start_broker(index)

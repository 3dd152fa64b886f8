"""Injects a plan's faults. Each runs on its own thread, so they overlap."""

import contextlib
import signal
import time
from concurrent.futures import ThreadPoolExecutor

from tests.campaign.checker import Fault
from tests.campaign.plan import SESSION_TIMEOUT
from tests.services.waiting import until

_TIMEOUT = 120
_ONE_AT_A_TIME = {"broker", "outage", "join", "recreate"}
_LONGEST_STAY = 4  # seconds, of a member that joins


class FaultInjector:
    def __init__(self, cluster, members, feed, recreated, outages, log):
        self._cluster = cluster
        self._members = members
        self._feed = feed
        self._recreated = recreated
        self._outages = outages
        self._log = log
        self.started = 0
        self.done = []

    def inject(self, steps):
        with ThreadPoolExecutor(len(steps)) as threads:
            futures, latest = [], {}
            for step in steps:
                families = {part.partition("-")[0] for part in step.kind.split("+")}
                for family in families & _ONE_AT_A_TIME & latest.keys():
                    latest[family].result()
                if not step.immediate:
                    self._pick_target(step)
                time.sleep(step.delay / 4 if step.immediate else step.delay)
                target = self._pick_target(step)
                target.reserved = bool(families & {"kill", "stop", "freeze"})
                futures.append(threads.submit(self._run, step, target))
                latest |= dict.fromkeys(families, futures[-1])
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
        kind = step.kind.removesuffix("+recreate")
        if kind.startswith("broker"):
            index = step.choice % len(self._cluster.nodes)
            self._record(kind, f"broker-{index}", lambda: self._restart_broker(index, step))
        elif kind.startswith("outage"):
            self._record(kind, "downstream", lambda: self._outages.run(step))
        elif kind == "burst":
            self._record(kind, "main", lambda: self._feed.write_burst(step))
        elif kind == "recreate":
            self._recreated.keep_busy()
            self._recreate(step)
        elif kind == "join":
            joiner = self._members.start()
            joiner.reserved = True
            self._record(kind, joiner.name, lambda: self._stop_after_work(joiner, step))
        else:
            action = {"kill": self._kill, "stop": self._stop, "freeze": self._freeze}[kind]
            with self._recreating_if_planned(step):
                self._record(kind, member.name, lambda: action(member))

    def _record(self, kind, target, action):
        self._log(f"{kind} {target}")
        start = time.monotonic()
        action()
        self.done.append(Fault(kind, target, start, time.monotonic()))

    @contextlib.contextmanager
    def _recreating_if_planned(self, step):
        """Make the topic again while the block runs, with calls on the old one still running."""
        if not step.kind.endswith("+recreate"):
            yield
            return
        self._recreated.keep_busy()
        time.sleep(0.2)
        with ThreadPoolExecutor(1) as thread:
            recreating = thread.submit(self._recreate, step)
            yield
            recreating.result()

    def _recreate(self, step):
        time.sleep(1.5 * step.size)
        self._record("recreate", "topic", lambda: self._recreated.recreate(shorter=step.choice % 4 == 0))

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

    def _stop_after_work(self, joiner, step):
        def message():
            return f"{joiner.name} was given no work; its exit status is {joiner.process.poll()}"

        def has_worked():
            # A sticky assignor may give it only partitions of the second topic, which is otherwise idle.
            self._recreated.write_healthy()
            time.sleep(0.5)
            return joiner.has_worked

        until(lambda: joiner.has_started, _TIMEOUT, message=message)
        with self._recreating_if_planned(step):
            until(has_worked, _TIMEOUT, message=message)
        time.sleep(_LONGEST_STAY * step.size)
        self._members.stop(joiner)

    def _restart_broker(self, index, step):
        self._cluster.stop_broker(index, kill=step.kind == "broker-kill")
        self._cluster.start_broker(index)

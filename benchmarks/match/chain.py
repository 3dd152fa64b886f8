"""A steady load, during which the provider slows and recovers. Callers keep their pace whatever the answer."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import click
import psutil

from tests.apps.players import Answer, ask, connect
from tests.apps.system import MatchSystem
from tests.services.waiting import until

JOINS, INVITATIONS, HEALTH_CHECKS = 4, 31, 4  # a second
BEFORE, AFTER = 8, 22  # seconds around the slowness
SLOW_LATENCY = 1.0  # ten calls at once then make ten a second


class Moment(NamedTuple):
    second: int
    slow: bool
    paused: int
    backlog: int  # events that are not notified yet
    budget: float | None
    megabytes: float


@dataclass
class Run:
    moments: list[Moment] = field(default_factory=list)
    joins: list[Answer] = field(default_factory=list)
    invitations: list[Answer] = field(default_factory=list)
    health: list[Answer] = field(default_factory=list)
    rush: list[Answer] = field(default_factory=list)
    longest_delay: float = 0.0  # from an event to its notification


async def run(system: MatchSystem, slow: int) -> Run:
    result, seconds = Run(), BEFORE + slow + AFTER
    lobby, *matches = (system.new_match() for _ in range(2 + JOINS * seconds // 20))
    system.api.post(
        f"/matches/{lobby}/join", headers={"X-Player": "first"}
    )  # registers and fetches the schema
    until(lambda: system.number("SELECT count(*) FROM notified"))
    start = time.monotonic()

    async def call(answers: list[Answer], *request: str) -> None:
        answers.append(await ask(await connect(system.port), *request))

    async def offer(rate: int, answers: list[Answer], request) -> None:
        for number in range(rate * seconds):
            await asyncio.sleep(start + number / rate - time.monotonic())
            tasks.create_task(call(answers, *request(number)))

    async with asyncio.TaskGroup() as tasks:
        for load in (
            (JOINS, result.joins, lambda n: (f"/matches/{matches[n // 20]}/join", f"joiner-{n}")),
            (
                INVITATIONS,
                result.invitations,
                lambda n: (f"/matches/{lobby}/invitations/guest-{n}", f"host-{n}"),
            ),
            (HEALTH_CHECKS, result.health, lambda _: ("/healthz", "probe", "GET")),
        ):
            tasks.create_task(offer(*load))
        click.echo("second  provider  paused  backlog  budget  429s    MB")
        shown = 0
        for second in range(1, seconds + 1):
            await asyncio.sleep(start + second - time.monotonic())
            is_slow = BEFORE <= second < BEFORE + slow
            moment = await asyncio.to_thread(_steer, system, result, second, is_slow)
            result.moments.append(moment)
            if second % 2 == 0:
                refused = sum(answer.status == 429 for answer in result.invitations)
                budget = "-" if moment.budget is None else f"{moment.budget:.0f}/s"
                click.echo(
                    f"{second:6}  {'slow' if is_slow else 'fast':8}  {moment.paused:6}  {moment.backlog:7}  "
                    f"{budget:>6}  {refused - shown:4}  {moment.megabytes:4.0f}"
                )
                shown = refused
    result.longest_delay = system.number(
        "SELECT max(delay) FROM notified WHERE at > (SELECT min(at) FROM notified)"
    ).total_seconds()
    return result


def _steer(system: MatchSystem, result: Run, second: int, slow: bool) -> Moment:
    system.set_provider(**{"latency": SLOW_LATENCY} if slow else {})
    notified = system.number("SELECT count(*) - 1 FROM notified")
    accepted = sum(answer.status < 300 for answer in result.joins + result.invitations)
    paused = sum(system.handler("notifications")["paused"].values())
    megabytes = psutil.Process(system.process.pid).memory_info().rss / 1e6
    return Moment(second, slow, paused, max(accepted - notified, 0), system.budget(), megabytes)

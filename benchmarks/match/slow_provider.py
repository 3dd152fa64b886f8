"""A steady load, during which the provider slows and recovers. The request rate ignores the responses."""

import asyncio
import time
from dataclasses import dataclass, field
from typing import NamedTuple

import click
import psutil

from tests.apps.players import Response, connect, send_request
from tests.apps.system import MatchSystem
from tests.services.waiting import until

JOINS, INVITATIONS, HEALTH_CHECKS = 4, 31, 4  # a second
BEFORE, AFTER = 8, 22  # seconds before and after the slow period
SLOW_LATENCY = 1.0  # at a concurrency of ten, this allows ten calls a second


class Measurement(NamedTuple):
    second: int
    slow: bool
    paused: int
    backlog: int  # events that are not notified yet
    budget: float | None
    megabytes: float


@dataclass
class Run:
    measurements: list[Measurement] = field(default_factory=list)
    joins: list[Response] = field(default_factory=list)
    invitations: list[Response] = field(default_factory=list)
    health: list[Response] = field(default_factory=list)
    rush: list[Response] = field(default_factory=list)
    longest_delay: float = 0.0  # from an event to its notification


async def run(system: MatchSystem, slow: int) -> Run:
    result, seconds = Run(), BEFORE + slow + AFTER
    lobby, *matches = (system.new_match() for _ in range(2 + JOINS * seconds // 20))
    system.api.post(
        f"/matches/{lobby}/join", headers={"X-Player": "first"}
    )  # registers and fetches the schema
    until(lambda: system.number("SELECT count(*) FROM notified"))
    start = time.monotonic()

    async def call(responses: list[Response], *request: str) -> None:
        responses.append(await send_request(await connect(system.port), *request))

    async def offer(rate: int, responses: list[Response], request) -> None:
        for number in range(rate * seconds):
            await asyncio.sleep(start + number / rate - time.monotonic())
            tasks.create_task(call(responses, *request(number)))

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
            measurement = await asyncio.to_thread(_set_latency_and_measure, system, result, second, is_slow)
            result.measurements.append(measurement)
            if second % 2 == 0:
                refused = sum(response.status == 429 for response in result.invitations)
                budget = "-" if measurement.budget is None else f"{measurement.budget:.0f}/s"
                click.echo(
                    f"{second:6}  {'slow' if is_slow else 'fast':8}  {measurement.paused:6}  {measurement.backlog:7}  "
                    f"{budget:>6}  {refused - shown:4}  {measurement.megabytes:4.0f}"
                )
                shown = refused
    result.longest_delay = system.number(
        "SELECT max(delay) FROM notified WHERE at > (SELECT min(at) FROM notified)"
    ).total_seconds()
    return result


def _set_latency_and_measure(system: MatchSystem, result: Run, second: int, slow: bool) -> Measurement:
    system.set_provider(**{"latency": SLOW_LATENCY} if slow else {})
    notified = system.number("SELECT count(*) - 1 FROM notified")
    accepted = sum(response.status < 300 for response in result.joins + result.invitations)
    paused = sum(system.handler("notifications")["paused"].values())
    megabytes = psutil.Process(system.process.pid).memory_info().rss / 1e6
    return Measurement(second, slow, paused, max(accepted - notified, 0), system.budget(), megabytes)

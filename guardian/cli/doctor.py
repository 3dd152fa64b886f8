"""`guardian doctor`: checks the connection, topics and ACLs of a role."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import click

from guardian.cli import watcher_file
from guardian.cli.apps import load
from guardian.cli.options import exclude_options, kafka_options
from guardian.doctor import needs, remedies, survey
from guardian.doctor.findings import Finding, examine
from guardian.doctor.needs import Need, Visible
from guardian.errors import ConfigError, GuardianError
from guardian.kafka import clients
from guardian.kafka.settings import Settings, connection, normalized, with_environment
from guardian.text import printable
from guardian.watch.scope import Names
from guardian.wire.signals import SignalTopics

_COLOURS = {"ok": "green", "warn": "yellow", "FAIL": "red"}

_groups = click.option("-g", "--group", "groups", multiple=True, help="A consumer group; repeatable.")
_topics = click.option("-t", "--topic", "topics", multiple=True, help="A name or shell pattern; repeatable.")
_prefix = click.option("--signal-prefix", help="Must match the watcher's.  [env: GUARDIAN_SIGNAL_PREFIX]")
_principal = click.option(
    "--principal", help="The principal in the suggested ACLs.  [default: User:<sasl.username>]"
)


@click.group(
    epilog="""\b
Examples:
  guardian doctor watcher -c guardian.yaml
  guardian doctor consumer billing:app -b localhost:9092 -F billing.properties
  guardian doctor producer -t orders -b localhost:9092"""
)
def command() -> None:
    """Check a role's connection, topics and ACLs, and say what to fix.

    Run it with the role's own credentials. It changes nothing. The exit status is 1 if a check fails.
    """


@command.command()
@watcher_file.file_option
@click.option("--cluster", metavar="NAME", help="One of that file's `clusters`.  [default: all]")
@_groups
@_topics
@exclude_options
@_principal
@kafka_options
def watcher(
    kafka: Settings,
    path: str | None,
    cluster: str | None,
    groups: Names,
    topics: Names,
    excluded_groups: Names,
    excluded_topics: Names,
    principal: str | None,
) -> None:
    """For `guardian watch`, `lag`, `top` and `check`."""
    given = {key: names for key, names in (("groups", groups), ("topics", topics)) if names}
    config = watcher_file.load(path, kafka, **given).excluding(excluded_groups, excluded_topics)
    notifies = bool(config.notify and config.notify.to)
    failed = False
    for name, own in watcher_file.chosen(config, cluster).items():
        role = partial(
            needs.watcher, own.model_copy(update=given), notices=own.name_in(name) if notifies else None
        )
        if name is None:
            _check(own.kafka, role, principal)
            continue
        click.echo(f"# Cluster {name}")
        try:
            _check(normalized(own.kafka), role, principal)
        except click.exceptions.Exit:
            failed = True
        except GuardianError as error:
            failed = True
            click.echo(f"{click.style('FAIL', fg='red')}  {printable(str(error))}")
        click.echo()
    if failed:
        raise click.exceptions.Exit(1)


@command.command()
@click.argument("target", metavar="[MODULE:APP]", required=False)
@click.option("-g", "--group", help="The consumer group, instead of an app.")
@_topics
@_principal
@kafka_options
def consumer(
    kafka: Settings, target: str | None, group: str | None, topics: Names, principal: str | None
) -> None:
    """For `guardian run`. The app is imported, and no hook or handler is called."""
    if target and not (group or topics):
        app = load(target)
        handled = [topic for handler in app.handlers for topic in handler.topics]
        role = partial(needs.consumer, app.group, handled, exactly_once=app.exactly_once)
        _check(with_environment(app.kafka) | kafka, role, principal)
    elif group and topics and not target:
        _check(kafka, partial(needs.consumer, group, topics), principal)
    else:
        raise ConfigError("name either an app, as in billing:app, or both -g GROUP and -t TOPIC")


@command.command()
@_topics
@_prefix
@_principal
@kafka_options
def producer(kafka: Settings, topics: Names, signal_prefix: str | None, principal: str | None) -> None:
    """For a throttled producer, and for `app.produce`."""
    if not topics:
        raise ConfigError("name the topics that it writes to, with -t TOPIC")
    _check(kafka, partial(needs.producer, topics, SignalTopics.with_prefix(signal_prefix)), principal)


@command.command()
@_groups
@_prefix
@_principal
@kafka_options
def operator(kafka: Settings, groups: Names, signal_prefix: str | None, principal: str | None) -> None:
    """For `guardian throttle`, and with -g for `guardian dlq`."""
    _check(kafka, partial(needs.operator, groups, SignalTopics.with_prefix(signal_prefix)), principal)


def _check(kafka: Settings, role: Callable[[Visible], Iterable[Need]], principal: str | None) -> None:
    clients.reach(kafka)
    wanted = list(role(survey.visible(connection(kafka))))
    if not wanted:
        raise ConfigError("every group and topic is excluded, so there is nothing to check")
    if not all(need.name for need in wanted):
        raise ConfigError("the name of a group or topic is empty")
    seen = survey.take(connection(kafka), wanted)
    if colliding := [need for need in wanted if need.other_name and seen[need.kind, need.name].collides]:
        wanted = [replace(need, name=str(need.other_name)) if need in colliding else need for need in wanted]
        seen = survey.take(connection(kafka), wanted)
    findings = [examine(need, seen) for need in wanted]

    who = principal or remedies.principal(kafka)
    known = who != remedies.UNKNOWN_PRINCIPAL
    click.echo(printable(f"Connected to {kafka['bootstrap.servers']}{f' as {who}' if known else ''}.") + "\n")
    click.echo("\n".join(_table(findings)))
    # Listed separately, since an optional grant may be wide, such as Read on every topic.
    for status, heading in ("FAIL", "To fix what failed"), ("warn", "Optional, for the warnings"):
        if fixes := remedies.commands([each for each in findings if each.status == status], kafka, who):
            click.echo(f"\n# {heading} (admin.properties holds an administrator's login):")
            click.echo("\n".join(map(printable, fixes)))
    if not known and any(finding.grant for finding in findings):
        click.echo(f"\nReplace {who} with the name in the token or certificate, or give --principal.")
    if any(finding.status == "FAIL" for finding in findings):
        raise click.exceptions.Exit(1)


def _table(findings: Sequence[Finding]) -> Iterator[str]:
    subjects = [printable(f"{each.need.right} {each.need.kind} {each.need.name}") for each in findings]
    width = min(max(map(len, subjects)), 50)
    for finding, subject in zip(findings, subjects, strict=True):
        status = click.style(finding.status.ljust(4), fg=_COLOURS[finding.status])
        remark = f": {printable(finding.remark)}" if finding.remark else ""
        yield f"{status}  {subject.ljust(width)}  for {finding.need.purpose}{remark}"

"""`guardian watch`: the service."""

import gc
import logging
import signal
import threading

import click

from guardian.cli import watcher_file
from guardian.cli.logs import log_options
from guardian.cli.options import exclude_options, kafka_options
from guardian.kafka import clients
from guardian.kafka.diagnosis import Unreachable
from guardian.kafka.settings import Settings
from guardian.service.service import Service
from guardian.text import printable
from guardian.watch.scope import Names

log = logging.getLogger("guardian.watch")


@click.command(
    epilog="""\b
Examples:
  guardian watch -b localhost:9092
  guardian watch -c guardian.yaml
  guardian watch -c guardian.yaml --listen 0.0.0.0:9308"""
)
@watcher_file.file_option
@click.option("--listen", metavar="HOST:PORT", help="Where to serve HTTP.  [default: 127.0.0.1:9308]")
@exclude_options
@kafka_options
@log_options
def command(
    kafka: Settings, path: str | None, listen: str | None, excluded_groups: Names, excluded_topics: Names
) -> None:
    """Serve the page, /metrics and a JSON API, run the throttle, and send notices."""
    config = watcher_file.load(path, kafka, listen=listen).excluding(excluded_groups, excluded_topics)
    for cluster in config.by_cluster().values():
        for rule in filter(cluster.exclude.overlaps, cluster.protect):
            log.warning("`exclude` does not apply to what is protected: %r on %r", rule.group, rule.topic)
    if not config.clusters:  # Of several, one that refuses must not keep the others from being watched.
        _check_login(config.kafka)

    # A large sample is many objects with no cycles. At the default threshold, GC takes a third of the CPU.
    gc.set_threshold(100_000)
    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stopping.set())
    with Service(config) as service:
        log.info("listening on %s", service.url)
        stopping.wait()
    log.info("stopped")


def _check_login(kafka: Settings) -> None:
    """Raise if the settings are wrong or the cluster refuses them. One that does not answer is waited for."""
    try:
        clients.reach(kafka)
    except Unreachable as error:
        log.warning("Waiting for Kafka: %s", printable(str(error)))

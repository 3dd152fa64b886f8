"""`guardian watch`: the service."""

import gc
import logging
import signal
import threading

import click

from guardian.cli.logs import log_options
from guardian.cli.options import exclude_options, kafka_options
from guardian.kafka import clients
from guardian.kafka.settings import Settings, with_environment
from guardian.service.config import Config
from guardian.service.service import Service
from guardian.watch.scope import Names

log = logging.getLogger("guardian.watch")


@click.command(
    epilog="""\b
Examples:
  guardian watch -b localhost:9092
  guardian watch -c guardian.yaml
  guardian watch -c guardian.yaml --listen 0.0.0.0:9308"""
)
@click.option("-c", "--config", "path", type=click.Path(readable=False), metavar="FILE", help="A YAML file.")
@click.option("--listen", metavar="HOST:PORT", help="Where to serve HTTP.  [default: 127.0.0.1:9308]")
@exclude_options
@kafka_options
@log_options
def command(
    kafka: Settings, path: str | None, listen: str | None, excluded_groups: Names, excluded_topics: Names
) -> None:
    """Serve /metrics and a JSON API, and run the throttle."""
    config = Config.load(path) if path is not None else Config()
    given = {"kafka": with_environment(config.kafka) | kafka, "listen": listen or config.listen}
    config = Config.parse(dict(config) | given).excluding(excluded_groups, excluded_topics)
    for rule in config.protect:
        if config.exclude.overlaps(rule):
            log.warning("`exclude` does not apply to what is protected: %r on %r", rule.group, rule.topic)
    clients.reach(config.kafka)

    # A large sample is many objects with no cycles. At the default threshold, GC takes a third of the CPU.
    gc.set_threshold(100_000)
    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stopping.set())
    with Service(config) as service:
        log.info("listening on %s", service.url)
        stopping.wait()
    log.info("stopped")

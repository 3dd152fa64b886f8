"""`guardian gate`: the throttle for services and scripts in any language."""

import gc
import logging
import signal
import threading

import click

from guardian.cli.logs import log_options
from guardian.cli.options import kafka_options
from guardian.gate.config import Config
from guardian.gate.web import Gate
from guardian.kafka.settings import Settings, with_environment
from guardian.listen import address
from guardian.produce.throttle.throttle import Throttle
from guardian.service.web import serving
from guardian.wire.signals import TTL

log = logging.getLogger("guardian.gate")

MAX_CONNECTIONS = 1000
KEEP_ALIVE = 120  # Seconds. Longer than nginx's 60, so that no question meets a connection that is closing.


@click.command(
    epilog="""\b
Examples:
  guardian gate -c gate.yaml
  guardian gate -b localhost:9092
  curl -X POST 'localhost:9310/admit?topic=orders&count=100'"""
)
@click.option("-c", "--config", "path", type=click.Path(readable=False), metavar="FILE", help="A YAML file.")
@click.option("--listen", metavar="HOST:PORT", help="Where to serve HTTP.  [default: 127.0.0.1:9310]")
@kafka_options
@log_options
def command(kafka: Settings, path: str | None, listen: str | None) -> None:
    """Tell gateways and scripts whether a topic may be written."""
    config = Config.load(path) if path is not None else Config()
    host, port = address(listen or config.listen)
    kafka = with_environment(config.kafka) | kafka

    stopping = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stopping.set())
    # It starts even if Kafka is down, and then admits everything: some gateways fail without a gate.
    with (
        Throttle(kafka, signal_prefix=config.signal_prefix) as gateway,
        Throttle(kafka, signal_prefix=config.signal_prefix) as scripts,
    ):
        if config.routes:
            gateway.connect()
        if config.admit:
            scripts.connect()
        gate = Gate(config, gateway, scripts)
        gc.freeze()  # A full collection of the imported modules would delay answers by tens of milliseconds.
        with serving(gate, host, port, max_connections=MAX_CONNECTIONS, keep_alive=KEEP_ALIVE) as url:
            log.info("listening on %s", url)
            if not stopping.wait(TTL):
                for topic in gate.topics_without_budget():  # Otherwise a misspelt topic would go unnoticed.
                    log.warning("No budget for %s has arrived, so it is not limited. Is it protected?", topic)
            stopping.wait()
    log.info("stopped")

"""Runs a reference application with real services of its own, until Ctrl-C: `python -m tests.apps NAME`."""

import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import click
import confluent_kafka
import psycopg

from tests.apps.system import ROOT, MatchSystem
from tests.services import kafka, postgres, processes, registry
from tests.services.command import PROGRAM


def match(stack, cluster):
    services = stack.enter_context(postgres.start()), stack.enter_context(registry.start())
    system = stack.enter_context(MatchSystem(cluster, *services, name="match"))
    click.echo(f"Watcher:    {system.start_watcher()}\nPostgreSQL: {system.database_url}")
    click.echo(f"API:        {system.url}/docs\n\nIn another terminal, try:\n")
    click.echo(f"  curl -X POST {system.url}/matches")
    click.echo(f"  curl -X POST {system.url}/matches/1/join -H 'X-Player: ada'")
    click.echo(f"  curl {system.url}/ranking\n  curl {system.provider_url}/counts")
    click.echo(f"  curl -X PUT {system.provider_url}/condition --json '{{\"latency\": 1}}'\n")
    shown = 0
    while system.process.poll() is None:
        output = system.process.output
        click.echo(output[shown:], nl=False)
        shown = len(output)
        yield
    raise click.ClickException("the API has stopped")


def sink(stack, cluster):
    url = stack.enter_context(postgres.start())
    database = stack.enter_context(psycopg.connect(url, autocommit=True))
    database.execute("CREATE TABLE orders (id integer PRIMARY KEY, total numeric)")
    click.echo(f"PostgreSQL: {url}")
    for _ in _feed(stack, cluster, "sink", SINK_TOPICS="orders", SINK_DATABASE_URL=url, SINK_TABLE="orders"):
        rows = database.execute("SELECT id, total::text FROM orders ORDER BY id").fetchall()
        click.echo(f"The table holds {rows}")
        yield


class _Endpoint(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        status = 422 if b"a lot" in body else 204
        click.echo(f"The endpoint got {self.path!r}, {body!r}, and answered {status}")
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass


def forwarder(stack, cluster):
    server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Endpoint))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    url = f"http://127.0.0.1:{server.server_port}/orders/{{key}}"
    return _feed(
        stack, cluster, "forwarder", FORWARDER_TOPICS="orders", FORWARDER_URL=url, FORWARDER_GROUP="forwarder"
    )


def _feed(stack, cluster, name, **env):
    """Run an application, and give it a record at each step: some bad, and some tombstones."""
    cluster.create_topic(4, name="orders")
    env["GUARDIAN_BOOTSTRAP_SERVERS"] = cluster.bootstrap
    command = [PROGRAM, "run", f"consumers.{name}:app"]
    click.echo(f"Running: {' '.join(f'{k}={v}' for k, v in env.items())} guardian run consumers.{name}:app\n")
    process = stack.enter_context(processes.spawn(command, env=env, cwd=ROOT, stdout=None, stderr=None))
    producer = stack.enter_context(confluent_kafka.Producer(cluster.settings))
    number = 0
    while process.poll() is None:
        yield
        number += 1
        value = (
            None if number % 4 == 0 else json.dumps({"total": "a lot" if number % 7 == 0 else number + 0.5})
        )
        click.echo(f"Producing key {number % 3}, value {value}")
        producer.produce("orders", value, str(number % 3))
        producer.poll(0)
    raise click.ClickException(f"the {name} has stopped")


APPLICATIONS = {"match": match, "sink": sink, "forwarder": forwarder}


@click.command(help=__doc__)
@click.argument("name", type=click.Choice(list(APPLICATIONS)))
@click.option(
    "--seconds", default=3600, type=click.IntRange(1), show_default=True, help="Stop after this long."
)
def main(name, seconds):
    click.echo("Starting the services. The first run downloads them.")
    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        cluster = stack.enter_context(kafka.start())
        click.echo(f"Kafka:      {cluster.bootstrap}")
        for _ in zip(range(seconds), APPLICATIONS[name](stack, cluster), strict=False):
            time.sleep(1)


if __name__ == "__main__":
    main()

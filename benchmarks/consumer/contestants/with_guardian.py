import asyncio
import json
import sys
import time

from benchmarks.consumer.contestants.probe import extras, note, setup
from guardian import App, Record
from guardian.cli.main import main


async def no_work(record: Record) -> None:
    note(record.value[:4])


async def some_work(record: Record) -> None:
    await asyncio.sleep(setup.work)
    note(record.value[:4])


def on_a_thread(record: Record) -> None:
    if setup.work:
        time.sleep(setup.work)
    note(record.value[:4])


async def batch(records: list[Record]) -> None:
    if setup.awaits:
        await asyncio.sleep(0)
    for record in records:
        note(record.value[:4])


def count_bytes(statistics: str) -> None:
    extras["fetched"] = json.loads(statistics)["rx_bytes"]


options = {"concurrency": setup.concurrency} if setup.work else {}
kafka = {}
if setup.max_in_flight:
    options["max_in_flight"] = setup.max_in_flight
    kafka = {"statistics.interval.ms": 100, "stats_cb": count_bytes}
if setup.variant == "batch":
    options["batch"] = 1000

app = App(setup.group, kafka=kafka)
single = some_work if setup.work or setup.awaits else no_work
handler = {"threads": on_a_thread, "batch": batch}.get(setup.variant, single)
app.handler(setup.topic, **options)(handler)
sys.argv[1:] = ["run", "__main__:app", "-b", setup.bootstrap, "--listen", "127.0.0.1:0"]
main()

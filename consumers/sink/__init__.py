"""Keeps a PostgreSQL table in sync with a topic. Run it as `guardian run consumers.sink:app`."""

from consumers.postgres import Database, is_outage
from consumers.sink.rows import Change
from consumers.sink.settings import Settings
from consumers.sink.table import Table
from guardian import App

settings = Settings.read()
database = Database(settings.database_url.get_secret_value(), settings.connections)
table = Table(database, settings)

app = App(group=settings.group or f"sink.{settings.table}")
app.on_startup(database.open)
app.on_startup(table.describe)
app.on_shutdown(database.close)


# Ordered by partition, since keyless records and keys such as "7" and "07" can name the same row.
@app.handler(
    *settings.topics,
    order="partition",
    batch=settings.batch,
    concurrency=settings.connections,
    wait_on=is_outage,
    decode=settings.value_decoder(),
    decode_key=settings.key_decoder(),
)
async def sink(records: list[Change]) -> None:
    await table.write(records)

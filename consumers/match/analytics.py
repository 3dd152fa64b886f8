"""Counts events by the minute."""

from consumers.match.events import TOPIC, Event, avro
from consumers.match.settings import ANALYTICS
from consumers.match.storage import POOLS, consumer, database
from consumers.postgres import is_outage
from guardian import Record

app = consumer("analytics")

_COUNT = """
WITH events AS (SELECT DISTINCT * FROM unnest($1::uuid[], $2::text[], $3::timestamptz[]) AS given (event, kind, at)),
     new AS (INSERT INTO counted SELECT event FROM events ON CONFLICT DO NOTHING RETURNING event)
INSERT INTO activity
SELECT date_trunc('minute', at), kind, count(*) FROM events JOIN new USING (event) GROUP BY 1, 2 ORDER BY 1, 2
ON CONFLICT (minute, kind) DO UPDATE SET events = activity.events + EXCLUDED.events
"""


@app.handler(
    TOPIC,
    decode=avro,
    pools=POOLS,
    priority=ANALYTICS,
    batch=500,
    linger="500ms",
    concurrency=1,
    wait_on=is_outage,
)
async def count(records: list[Record[Event]]) -> None:
    rows = [(record.value.id, record.value.kind, record.value.at) for record in records]
    await database.pool.execute(_COUNT, *zip(*rows, strict=True))

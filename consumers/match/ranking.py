"""Gives a player a point for each match joined."""

from consumers.match.events import TOPIC, Event, avro
from consumers.match.settings import RANKING
from consumers.match.storage import POOLS, consumer, database
from consumers.postgres import is_outage
from guardian import Record

app = consumer("ranking")

_SCORE = """
WITH new AS (INSERT INTO ranked VALUES ($1) ON CONFLICT DO NOTHING RETURNING event)
INSERT INTO ranking SELECT $2, 1 FROM new
ON CONFLICT (player) DO UPDATE SET points = ranking.points + 1
"""


@app.handler(TOPIC, decode=avro, pools=POOLS, priority=RANKING, wait_on=is_outage)
async def rank(record: Record[Event]) -> None:
    event = record.value
    if event.kind == "joined":
        await database.pool.execute(_SCORE, event.id, event.player)

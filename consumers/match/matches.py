"""Joining and inviting. Each is one statement, so its event is in the outbox if and only if it happened."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from typing import Literal

import asyncpg
from asyncpg.pool import PoolConnectionProxy

from consumers.match.settings import settings
from consumers.match.storage import database
from consumers.postgres import is_outage
from guardian import PoolTimeout

Outcome = Literal["joined", "already joined", "invited", "full", "no such match"]

_JOIN = """
WITH slot AS (
    UPDATE matches SET available_slots = available_slots - 1
    WHERE id = $1 AND available_slots > 0 AND (SELECT count(*) FROM outbox) < $3
    RETURNING id
), seat AS (
    INSERT INTO seats (match, player) SELECT id, $2 FROM slot RETURNING match, player
)
INSERT INTO outbox (kind, match, player) SELECT 'joined', match, player FROM seat RETURNING true
"""
_INVITE = """
INSERT INTO outbox (kind, match, player)
SELECT 'invited', id, $2 FROM matches WHERE id = $1 AND available_slots > 0 AND (SELECT count(*) FROM outbox) < $3
RETURNING true
"""
_REFUSAL_REASON = """
SELECT CASE WHEN EXISTS (SELECT FROM seats WHERE match = $1 AND player = $2) THEN 'already joined'
            WHEN NOT EXISTS (SELECT FROM matches WHERE id = $1) THEN 'no such match'
            WHEN (SELECT available_slots FROM matches WHERE id = $1) = 0 THEN 'full' END
"""
_OUTBOX_SIZE = settings.outbox_size if settings.limits else 2**62
_MAX_WAIT = 10.0 if settings.limits else None


async def join(match: int, player: str) -> Outcome:
    async with connected() as connection:
        with contextlib.suppress(asyncpg.UniqueViolationError):  # which also undoes the UPDATE
            if await connection.fetchval(_JOIN, match, player, _OUTBOX_SIZE):
                return "joined"
        return await _refusal_reason(connection, match, player)


async def invite(match: int, player: str) -> Outcome:
    """Invitations stop when the outbox is half full, which keeps the rest for joins."""
    async with connected() as connection:
        if await connection.fetchval(_INVITE, match, player, _OUTBOX_SIZE // 2):
            return "invited"
        return await _refusal_reason(connection, match, None)


async def _refusal_reason(connection: PoolConnectionProxy, match: int, player: str | None) -> Outcome:
    """Slots are never freed. So if the match has one now, the statement failed because the outbox was full."""
    outcome: Outcome | None = await connection.fetchval(_REFUSAL_REASON, match, player)
    if outcome is None:
        raise BufferError("the outbox is full")  # the middleware answers 503, with Retry-After
    return outcome


@contextlib.asynccontextmanager
async def connected() -> AsyncIterator[PoolConnectionProxy]:
    """A connection for a request. If the database is down or too slow, the middleware answers 503."""
    try:
        async with asyncio.timeout(_MAX_WAIT), database.pool.acquire() as connection:
            yield connection
    except Exception as error:
        if is_outage(error):
            raise PoolTimeout("no answer from the database") from error
        raise

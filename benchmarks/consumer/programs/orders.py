"""The handler of the `postgres` workload, which every contestant uses."""

from array import array
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

import asyncpg
from pydantic import BaseModel, Field

from benchmarks.consumer.programs.probe import mark_handled, setup

# One statement for a batch. A record that is delivered again changes nothing.
_INSERT = """
    INSERT INTO orders SELECT * FROM unnest(
        $1::bigint[], $2::bigint[], $3::text[], $4::text[], $5::timestamptz[], $6::integer[], $7::bigint[]
    ) ON CONFLICT (id) DO NOTHING
"""

_pool: asyncpg.Pool


class Line(BaseModel):
    sku: str = Field(min_length=1, max_length=32)
    quantity: int = Field(gt=0)
    unit_cents: int = Field(ge=0)


class Order(BaseModel):
    id: int
    customer_id: int
    status: Literal["placed", "paid", "shipped"]
    currency: str = Field(min_length=3, max_length=3)
    placed_at: datetime
    lines: list[Line] = Field(min_length=1)


async def connect() -> None:
    global _pool
    _pool = await asyncpg.create_pool(
        setup.database_url, min_size=setup.concurrency, max_size=setup.concurrency
    )


async def store(orders: list[Order]) -> None:
    ids = [order.id for order in orders]
    await _pool.execute(
        _INSERT,
        ids,
        [order.customer_id for order in orders],
        [order.status for order in orders],
        [order.currency for order in orders],
        [order.placed_at for order in orders],
        [sum(line.quantity for line in order.lines) for order in orders],
        [sum(line.quantity * line.unit_cents for line in order.lines) for order in orders],
    )
    mark_handled(array("I", ids).tobytes())


async def handle(values: Iterable[bytes]) -> None:
    """Validate and store one batch. Guardian calls only `store`, and validates with `decode=Order`."""
    await store(list(map(Order.model_validate_json, values)))

"""A notification provider to run locally. It takes 50 calls in any one second, and can be made slow or down."""

import asyncio
import time
from collections import OrderedDict, deque
from typing import Annotated

from fastapi import FastAPI, Header, Response
from pydantic import BaseModel, Field

RATE = 50
_REMEMBERED_KEYS = 100_000


class Condition(BaseModel, extra="forbid"):
    latency: Annotated[float, Field(ge=0, le=60)] = 0.02
    down: bool = False


class Notification(BaseModel):
    to: str
    text: str


api = FastAPI(title="Notification provider")
api.state.condition = Condition()
recent_calls: deque[float] = deque(maxlen=RATE)
keys: OrderedDict[str, None] = OrderedDict()
counts = dict.fromkeys(["delivered", "repeated", "refused", "failed"], 0)


@api.post("/notifications")
async def notify(_: Notification, idempotency_key: Annotated[str, Header(max_length=100)]) -> Response:
    now = time.monotonic()
    if api.state.condition.down:
        counts["failed"] += 1
        return Response(status_code=503)
    if len(recent_calls) == RATE and now - recent_calls[0] < 1:
        counts["refused"] += 1
        return Response(status_code=429, headers={"Retry-After": "1"})
    recent_calls.append(now)
    await asyncio.sleep(api.state.condition.latency)
    counts["repeated" if idempotency_key in keys else "delivered"] += 1
    keys[idempotency_key] = None
    if len(keys) > _REMEMBERED_KEYS:
        keys.popitem(last=False)
    return Response(status_code=202)


@api.put("/condition")
async def change(condition: Condition) -> Condition:
    api.state.condition = condition
    return condition


@api.get("/counts")
async def report() -> dict[str, int]:
    return counts

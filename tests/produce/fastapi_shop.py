import asyncio
import contextlib
import os

from fastapi import FastAPI, HTTPException
from psycopg_pool import AsyncConnectionPool

from guardian.produce.async_producer import AsyncProducer
from guardian.produce.producer import Producer
from guardian.produce.web.asgi import ASGIMiddleware
from tests.produce import shop

pool = AsyncConnectionPool(os.environ["SHOP_DATABASE"], min_size=1, max_size=1, open=False)
async_producer = AsyncProducer(shop.KAFKA, throttle=shop.throttle)
sync_producer = Producer(shop.KAFKA)  # It has its own throttle.


@contextlib.asynccontextmanager
async def lifespan(_):
    await pool.open(wait=True, timeout=120)
    yield


app = FastAPI(lifespan=lifespan)
app.add_middleware(ASGIMiddleware, shop.admission(pool))


@app.get("/healthz")
async def health():
    return shop.state()


@app.post("/orders/{count}")
async def orders(count: int):
    shop.endpoint_calls.append(1)
    if not count:
        raise HTTPException(400)
    for _ in range(count):
        await (await async_producer.produce(shop.TOPIC, b"order", max_wait=0))


@app.post("/payments")
@app.post("/events")
def sync_endpoint():
    shop.endpoint_calls.append(1)
    sync_producer.produce(shop.TOPIC, b"other", max_wait=0)
    sync_producer.flush()


@app.post("/unlisted")
async def unlisted():
    await async_producer.produce(shop.TOPIC, b"unlisted", max_wait=0)


@app.get("/hold")
async def hold(connection: bool = False):
    async with pool.connection() if connection else contextlib.nullcontext():
        shop.endpoint_calls.append(1)
        while not shop.RELEASE.exists():
            await asyncio.sleep(0.02)


@app.get("/crash")
async def crash():
    raise RuntimeError("the endpoint failed")

"""Loaded by gunicorn's master (--preload), so the middleware and its throttle are used after a fork."""

import contextlib
import functools
import os
import time

from flask import Flask, abort, request
from psycopg_pool import ConnectionPool

from guardian.produce.producer import Producer
from guardian.produce.throttle.throttle import Throttled
from guardian.produce.web.wsgi import WSGIMiddleware
from tests.produce import shop

pool = ConnectionPool(os.environ["SHOP_DATABASE"], min_size=1, max_size=1, open=False)
app = Flask(__name__)
app.wsgi_app = WSGIMiddleware(app.wsgi_app, shop.admission(pool))
app.register_error_handler(Throttled, WSGIMiddleware.refuse)


@functools.cache
def producer():
    return Producer(shop.KAFKA, throttle=shop.throttle)


@app.get("/healthz")
def health():
    if pool.closed:
        pool.open(wait=True, timeout=120)
    return shop.state()


@app.post("/orders/<int:count>")
@app.post("/payments")
@app.post("/events")
def write(count=1):
    shop.endpoint_calls.append(1)
    if not count:
        abort(400)
    for _ in range(count):
        producer().produce(shop.TOPIC, b"order", max_wait=0)
    producer().flush()
    return {}


@app.post("/unlisted")
def unlisted():
    producer().produce(shop.TOPIC, b"unlisted", max_wait=0)
    return {}


@app.get("/hold")
def hold():
    def stream(connection):  # The request must keep its slot until the body ends.
        with pool.connection() if connection else contextlib.nullcontext():
            shop.endpoint_calls.append(1)
            while not shop.RELEASE.exists():
                time.sleep(0.02)
        yield "done"

    return stream(request.args.get("connection"))


@app.get("/crash")
def crash():
    raise RuntimeError("the endpoint failed")

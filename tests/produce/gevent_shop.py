"""An application for gunicorn's gevent worker. With --preload, it is imported before gevent patches anything."""

import functools
import os

from flask import Flask

from guardian import Admission, Buffer, Producer, Route, Throttle, WSGIMiddleware

KAFKA = {"bootstrap.servers": os.environ["SHOP_KAFKA"]}
TOPIC = os.environ["SHOP_TOPIC"]

throttle = Throttle(KAFKA)
app = Flask(__name__)
app.wsgi_app = WSGIMiddleware(
    app.wsgi_app, Admission(throttle, {"POST /orders": Route(TOPIC)}, concurrency=4, latency="60s")
)
waiting = set()


@functools.cache
def producer():
    return Producer(KAFKA, throttle=throttle)


@functools.cache
def buffer(_name):
    return Buffer(KAFKA, TOPIC, when_full="block", max_records=2, throttle=throttle)


@app.get("/healthz")
def health():
    status = throttle.status(TOPIC)
    return {"limited": bool(status and status.limits["normal"] == 0), "waiting": sorted(waiting)}


@app.post("/orders")
def order():
    producer().produce(TOPIC, b"order")
    return {"left": producer().flush()}


@app.post("/patient")
def patient():
    waiting.add("produce")
    producer().produce(TOPIC, b"patient", max_wait=float("inf"))
    return {"served": producer().poll(0.01), "left": producer().flush()}


@app.post("/buffers/<name>")
def put(name):
    waiting.add(name)
    for _ in range(10):
        buffer(name).put(name)
    return {}


@app.post("/outage")
def outage():
    """Flushes to a broker that is down, until /purge."""
    down = Producer({"bootstrap.servers": os.environ["SHOP_DOWN"], "log_level": 0}, throttle="off")
    down.produce(TOPIC, b"lost")
    waiting.add("flush")
    app.config["down"] = down
    return {"left": down.flush()}


@app.post("/purge")
def purge():
    app.config["down"].purge()
    return {}

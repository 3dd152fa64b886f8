"""What the two test applications share. They run in a server's process, and report their state at /healthz."""

import os
import uuid
from pathlib import Path

from guardian.produce.throttle.metrics import ADMITTED
from guardian.produce.throttle.throttle import Throttle
from guardian.produce.web.admission import Admission
from guardian.produce.web.routes import Route

KAFKA = {"bootstrap.servers": os.environ["SHOP_KAFKA"]}
TOPIC = os.environ["SHOP_TOPIC"]
RELEASE = Path(os.environ["SHOP_RELEASE"])  # /hold responds once this file exists.

throttle = Throttle(KAFKA)
endpoint_calls = []


def client_key(request):
    return request.headers.get("x-api-key", uuid.uuid4())  # Each request without a key is a separate client.


def admission(pool):
    routes = {
        "POST /orders/{count}": Route(TOPIC),
        "POST /payments": Route(TOPIC, priority="critical"),
        "POST /events": Route(TOPIC, priority=lambda request: "low"),
    }
    limits = {"concurrency": 2, "work": "100s", "latency": "150s", "pools": [pool]}  # a queue of 3
    return Admission(throttle, routes, **limits, client=client_key, client_rate=0.001, client_burst=3)


def state():
    status = throttle.status(TOPIC)
    limits = status and {priority: limit for priority, limit in status.limits.items() if limit < 1e9}
    admitted = sum(each.value for each in ADMITTED.collect()[0].samples if each.name.endswith("_total"))
    return {"endpoint_calls": len(endpoint_calls), "admitted": admitted, "limits": limits}

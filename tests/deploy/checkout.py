"""A producer that offers 200 records a second for five minutes, and serves its metrics."""

import contextlib
import os
import time

from prometheus_client import start_http_server

from guardian import Producer, Throttled

start_http_server(int(os.environ["PORT"]), "127.0.0.1")
producer = Producer({})
for _ in range(3000):
    for _ in range(20):
        with contextlib.suppress(Throttled):
            producer.produce(os.environ["TOPIC"], b"order", max_wait=0)
    producer.poll(0)
    time.sleep(0.1)

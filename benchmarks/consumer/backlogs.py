"""The records that a workload reads. Each carries its own number, so that a run can be checked."""

import functools
import json
import random
from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

KEYS = 10_000
KEY_SIZE = 7
VALUE_SIZE = 100


@dataclass(frozen=True)
class Backlog:
    records: int = 0
    partitions: int = 8
    # "hot partition" puts half of the records on partition 0.
    keys: Literal["even", "distinct", "zipf", "hot partition"] = "even"
    # Bytes start with the record's number. An order is JSON, and has the number as its id.
    values: Literal["bytes", "orders"] = "bytes"
    traceparent: bool = False  # each record has that header, from a trace that is not sampled

    @functools.cache  # noqa: B019
    def key_numbers(self) -> "array[int]":
        """The key of each record."""
        if self.keys == "distinct":
            return array("I", range(self.records))
        weights = {
            "even": None,
            "zipf": [rank**-0.8 for rank in range(1, KEYS + 1)],
            "hot partition": [1 if key % self.partitions else self.partitions - 1 for key in range(KEYS)],
        }[self.keys]
        return array("I", random.Random(1).choices(range(KEYS), weights, k=self.records))

    def contents(self) -> Iterator[dict[str, Any]]:
        """The arguments of `Producer.produce` for each record."""
        make_value = _order if self.values == "orders" else _padded_number
        for number, key in enumerate(self.key_numbers()):
            value = make_value(number, key)
            record = {"key": b"%0*d" % (KEY_SIZE, key), "value": value, "partition": key % self.partitions}
            if self.traceparent:
                record["headers"] = [("traceparent", b"00-%032x-%016x-00" % (number + 1, number + 1))]
            yield record


def _padded_number(number: int, key: int) -> bytes:
    return number.to_bytes(4, "little").ljust(VALUE_SIZE)


def _order(number: int, customer: int) -> bytes:
    return b'{"id":%d,"customer_id":%d,%s' % (number, customer, _order_details(number % 1000))


@functools.cache
def _order_details(seed: int) -> bytes:
    """The rest of an order's JSON, with one to five lines."""
    rng = random.Random(seed)
    details = {
        "status": rng.choice(["placed", "paid", "shipped"]),
        "currency": rng.choice(["EUR", "GBP", "USD"]),
        "placed_at": f"2026-03-{rng.randint(1, 31):02}T{rng.randrange(24):02}:{rng.randrange(60):02}:00Z",
        "lines": [
            {
                "sku": f"SKU-{rng.randrange(10**6):06}",
                "quantity": rng.randint(1, 9),
                "unit_cents": rng.randint(99, 19_999),
            }
            for _ in range(rng.randint(1, 5))
        ],
    }
    return json.dumps(details, separators=(",", ":")).encode().removeprefix(b"{")

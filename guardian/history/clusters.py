"""Tells clusters apart in a file, so that a watcher that is pointed elsewhere starts a history of its own."""

from sqlite3 import Connection
from typing import NamedTuple


class Identity(NamedTuple):
    """Kafka's id alone would not do: many images and examples give every cluster the same one."""

    name: str  # Empty without `clusters:`.
    addresses: frozenset[str]
    kafka_id: str | None = None  # None until the cluster has answered.


def find(db: Connection, identity: Identity) -> int | None:
    """The latest cluster with this name, an address in common, and no other id."""
    rows = db.execute(
        "SELECT id, addresses, kafka_id FROM clusters WHERE name = ? ORDER BY turn DESC", identity[:1]
    )
    for id_, addresses, kafka_id in rows.fetchall():
        same = kafka_id == identity.kafka_id or None in (kafka_id, identity.kafka_id)
        if same and not identity.addresses.isdisjoint(addresses.split(",")):
            return int(id_)
    return None


def register(db: Connection, identity: Identity) -> int:
    row = """
        INSERT INTO clusters VALUES (?, ?, ?, ?, (SELECT coalesce(max(turn), 0) + 1 FROM clusters))
        ON CONFLICT (id) DO UPDATE
        SET addresses = excluded.addresses, kafka_id = coalesce(excluded.kafka_id, kafka_id), turn = excluded.turn
    """
    known = find(db, identity)
    added = db.execute(row, [known, identity.name, ",".join(sorted(identity.addresses)), identity.kafka_id])
    return known or added.lastrowid or 0

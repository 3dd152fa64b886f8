"""The topic that the outbox feeds and the three consumers read."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal
from uuid import UUID

from consumers.match.settings import settings
from guardian import Avro

TOPIC = f"{settings.name}.events"

avro = Avro(Path(__file__).with_name("event.avsc"), registry=settings.registry_url.get_secret_value())


@dataclass(frozen=True)
class Event:
    """What handlers get. Avro reads the bytes, and Guardian makes this from the result."""

    id: UUID
    kind: Literal["joined", "invited"]
    match: int
    player: str
    at: datetime

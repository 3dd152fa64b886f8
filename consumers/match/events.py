"""The topic that the outbox feeds and the three consumers read."""

from pathlib import Path

from consumers.match.settings import settings
from guardian import Avro

TOPIC = f"{settings.name}.events"

avro = Avro(Path(__file__).with_name("event.avsc"), registry=settings.registry_url.get_secret_value())

"""The one pool that the API, the relay and the consumers share."""

from consumers.match.settings import settings
from consumers.postgres import Database
from guardian import App

database = Database(settings.database_url.get_secret_value(), settings.connections)

# With this as `pools=`, a handler starts only while the API has connections to spare.
POOLS = [lambda: database.pool] if settings.limits else []


def consumer(name: str) -> App:
    """An app with a group of its own, and the database open while it runs."""
    app = App(group=f"{settings.name}.{name}")
    app.on_startup(database.open)
    app.on_shutdown(database.close)
    return app

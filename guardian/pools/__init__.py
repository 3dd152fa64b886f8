"""Guardian's own pool, and the adapters that read other libraries' pools."""

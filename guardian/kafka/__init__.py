"""Client settings and authentication, for every part."""

"""The consumer framework. docs/architecture.md follows one record through it."""

import logging

log = logging.getLogger("guardian.consume")

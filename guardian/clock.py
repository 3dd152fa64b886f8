"""Code that measures time takes a clock, so that a test can stop it or move it."""

from collections.abc import Callable

Clock = Callable[[], float]  # Monotonic seconds. The default is always `time.monotonic`.

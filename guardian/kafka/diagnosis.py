"""Turns what librdkafka reports about a failed connection into its cause, and what to do about it."""

import queue
import re
import socket
import threading
import time

from confluent_kafka import KafkaError

from guardian.errors import GuardianError
from guardian.kafka.settings import Settings
from guardian.kafka.validation import addresses

_MOST_BROKERS_TRIED = 16


def explain(settings: Settings, reasons: dict[int, str], timeout: float) -> str:
    """Why no broker answered. `reasons` holds librdkafka's latest words for each error code."""
    where = ",".join(addresses(settings))
    reasons = {code: _gist(text) for code, text in reasons.items() if code != KafkaError._ALL_BROKERS_DOWN}
    if KafkaError._AUTHENTICATION in reasons:
        return f"Kafka at {where} refused the login: {reasons[KafkaError._AUTHENTICATION]}"
    reason = next(iter(reasons.values()), f"no answer in {timeout:g} s")
    return f"cannot reach Kafka at {where}: {reason}; check the address, and that the broker is running"


def explain_refusal(settings: Settings, reason: str) -> str:
    """Why librdkafka would not make a client."""
    return f"Kafka settings: {reason}"


def check_advertised(settings: Settings, brokers: list[tuple[str, int]], timeout: float) -> None:
    """Raise if the cluster answered, but none of the addresses that it sends clients on to does."""
    names = [f"{host}:{port}" for host, port in brokers]
    if not brokers or addresses(settings) == names[:1] == names:
        return
    tried = brokers[:_MOST_BROKERS_TRIED]
    outcomes: queue.Queue[str | None] = queue.Queue(len(tried))

    def connect(address: tuple[str, int]) -> None:
        try:
            socket.create_connection(address, timeout).close()
            outcomes.put(None)
        except (OSError, UnicodeError) as error:
            outcomes.put(getattr(error, "strerror", None) or str(error))

    # Threads, because looking up a name takes no timeout.
    for address in tried:
        threading.Thread(target=connect, args=[address], daemon=True).start()
    deadline = time.monotonic() + timeout
    reason: str | None = "timed out"
    for _ in tried:
        try:
            reason = outcomes.get(timeout=max(0, deadline - time.monotonic()))
        except queue.Empty:
            break
        if reason is None:
            return
    raise GuardianError(
        f"Kafka at {','.join(addresses(settings))} answers, but sends clients on to {', '.join(names[:3])}, "
        f"which cannot be reached from here ({reason}); "
        "mend the broker's advertised.listeners, or connect to a listener meant for this network"
    )


def _gist(reason: str) -> str:
    """Without the name of librdkafka's thread before it, and its state after it."""
    return re.sub(r"^\S+/(bootstrap|\d+): | \(after \d+ms in state .*$", "", reason)

"""Loopback ports that no other test process will pick."""

import random
import socket

_reservations = []
_random = random.SystemRandom()


def free_port():
    """A TCP port that nothing listens on, reserved for as long as this process lives.

    It lies below the range that the kernel gives to outgoing connections, so it stays free while a server
    restarts. Holding the UDP port of the same number is how test processes tell each other that it is taken.
    """
    for _ in range(1000):
        address = ("127.0.0.1", _random.randrange(20000, 32000))
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(address)
            with socket.socket() as probe:
                probe.bind(address)
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation.detach())
            return address[1]
    raise RuntimeError("no free port between 20000 and 32000")


def listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0

"""What one process's handler did. Each entry is one write, so SIGKILL loses none."""

import os
import struct
import time

STARTED, HANDLED, FAILED, IGNORED = range(4)  # An ignored record needs no downstream, and has no output.

_ENTRY = struct.Struct("<dIB")  # a time on the machine's monotonic clock, a record's number, an event


def writer(path):
    """Return a function that writes an entry, and returns its time."""
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def write(number, event):
        os.write(file, _ENTRY.pack(now := time.monotonic(), number, event))
        return now

    return write


def read(path):
    data = path.read_bytes()
    # SIGKILL can cut a write that spans two pages.
    return list(_ENTRY.iter_unpack(data[: len(data) - len(data) % _ENTRY.size]))

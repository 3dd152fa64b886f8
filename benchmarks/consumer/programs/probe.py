"""Records what a contestant handles, at the same small cost for all. It needs only the standard library.

`setup` has the run's settings, each from a variable CONTESTANT_<NAME> that holds JSON. A handler passes
`mark_handled` the numbers of the records that it has finished, four bytes each. A thread writes these files
in the current folder:

- progress: every 20 ms, a line with the monotonic time, the records handled and the CPU seconds used.
- numbers and extras: all the numbers, and `extras` as JSON. These are written when standard input closes,
  and the process then ends.
"""

import json
import os
import select
import sys
import threading
import time
from array import array
from pathlib import Path
from types import SimpleNamespace

_PREFIX = "CONTESTANT_"

setup = SimpleNamespace(
    **{
        name.removeprefix(_PREFIX).lower(): json.loads(value)
        for name, value in os.environ.items()
        if name.startswith(_PREFIX)
    }
)
extras: dict[str, float] = {}

_numbers, _times = bytearray(), array("d")


def _mark_with_time(number: bytes) -> None:
    _times.append(time.monotonic())
    _numbers.extend(number)


mark_handled = _mark_with_time if setup.live else _numbers.extend


def _write_files() -> None:
    with Path("progress").open("w", buffering=1) as progress:
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            cpu = time.process_time() - time.thread_time()
            progress.write(f"{time.monotonic()} {len(_numbers) // 4} {cpu}\n")
    Path("numbers").write_bytes(bytes(_numbers))
    Path("extras").write_text(json.dumps(extras | {"times": list(_times)}))
    os._exit(0)


threading.Thread(target=_write_files, daemon=True).start()

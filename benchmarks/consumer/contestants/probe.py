"""Notes what a contestant handles, at the same small cost for all. It needs only the standard library.

A handler calls `note` with the record's number: the first four bytes of its value. A thread prints the progress,
and saves the numbers and ends the process when standard input closes.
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

setup = SimpleNamespace(**json.loads(os.environ["BENCHMARK_SETUP"]))
extras: dict[str, float] = {}

_numbers, _times = bytearray(), array("d")


def _note_with_time(number: bytes) -> None:
    _times.append(time.monotonic())
    _numbers.extend(number)


note = _note_with_time if setup.live else _numbers.extend


def _report(folder: Path) -> None:
    with (folder / "progress").open("w", buffering=1) as progress:
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            cpu = time.process_time() - time.thread_time()
            progress.write(f"{time.monotonic()} {len(_numbers) // 4} {cpu}\n")
    (folder / "numbers").write_bytes(bytes(_numbers))
    (folder / "extras").write_text(json.dumps(extras | {"times": list(_times)}))
    os._exit(0)


threading.Thread(target=_report, args=[Path(setup.folder)], daemon=True).start()

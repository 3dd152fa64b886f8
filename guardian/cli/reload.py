"""`guardian run --reload`: runs the command in a child process, and again whenever the source changes."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Sequence

import watchfiles

from guardian.consume import log
from guardian.text import printable

_CHECK_MILLISECONDS = 200


def run_reloading(arguments: Sequence[str]) -> int:
    """Run `guardian` with these arguments until SIGTERM or Ctrl-C, and return its last exit status.

    `watchfiles.run_process` stops a child with SIGINT. After a Ctrl-C that would be its second, and skip the commit.
    """
    stop = threading.Event()
    for number in signal.SIGTERM, signal.SIGINT:
        signal.signal(number, lambda *_: stop.set())
    logging.getLogger("watchfiles").setLevel(logging.WARNING)
    # Python would take cached bytecode for current if a file kept its size and changed twice within a second.
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    child: subprocess.Popen[bytes] | None = None
    try:
        # The first child starts on the first timeout, so that no change is missed after it has read a file.
        for changes in watchfiles.watch(
            ".",
            watch_filter=watchfiles.PythonFilter(extra_extensions=(".avsc", ".proto")),
            stop_event=stop,
            rust_timeout=_CHECK_MILLISECONDS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        ):
            if child and changes:
                log.info("%s changed; restarting", printable(os.path.relpath(min(p for _, p in changes))))
                _stop(child)
            if (changes or not child) and not stop.is_set():
                child = subprocess.Popen([sys.executable, "-m", "guardian", *arguments], env=environment)
            elif child and child.returncode is None and child.poll() is not None:
                log.warning("the app ended with status %d; waiting for a file to change", child.returncode)
    finally:
        status = _stop(child) if child else 0
    return status if status >= 0 else 128 - status


def _stop(child: "subprocess.Popen[bytes]") -> int:
    """The child ends within its own grace time."""
    child.terminate()
    return child.wait()

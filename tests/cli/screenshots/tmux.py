"""A program in a terminal of its own."""

import contextlib
import subprocess

from tests.services import processes
from tests.services.waiting import until


class Screen:
    def __init__(self, socket, size):
        self.size = size
        self._socket = socket

    def tmux(self, *arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    def capture(self):
        return self.tmux("capture-pane", "-p", "-e", "-N")

    def wait_for(self, text):
        until(lambda: text in self.tmux("capture-pane", "-p"), 120, interval=0.2, message=self.capture)

    def press(self, *keys):
        self.tmux("send-keys", *keys)


@contextlib.contextmanager
def terminal(command, columns, rows):
    with processes.scratch() as folder:
        screen = Screen(folder / "socket", (columns, rows))
        screen.tmux("new-session", "-d", "-x", columns, "-y", rows, "-e", "COLORTERM=truecolor", *command)
        try:
            yield screen
        finally:
            with contextlib.suppress(subprocess.CalledProcessError):  # It ends with the program.
                screen.tmux("kill-server")

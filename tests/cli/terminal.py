"""Runs the command on a pseudo-terminal."""

import contextlib
import os
import pty
import termios
import threading


class Terminal:
    def __init__(self, master):
        self._master = master
        self._written = bytearray()

    @property
    def output(self):
        return bytes(self._written).decode(errors="replace")

    def clear(self):
        self._written.clear()

    def type(self, keys):
        os.write(self._master, keys.encode())

    def drain(self):
        with contextlib.suppress(OSError):  # Linux raises EIO once the other end has closed.
            while chunk := os.read(self._master, 65536):
                self._written += chunk


@contextlib.contextmanager
def on_terminal(guardian, *arguments, size=(80, 24), env=None):
    """Yields the process and its terminal. Once the block has ended, the terminal has all of the output."""
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, size[::-1])
    variables = {"TERM": "xterm-256color", "PYTHONUTF8": 1, "COLUMNS": size[0], "LINES": size[1]} | (
        env or {}
    )
    process = guardian.spawn(*arguments, stdin=slave, stdout=slave, stderr=slave, env=variables)
    os.close(slave)
    terminal = Terminal(master)
    reader = threading.Thread(target=terminal.drain, daemon=True)
    reader.start()
    try:
        yield process, terminal
    finally:
        process.kill()
        reader.join(30)
        os.close(master)

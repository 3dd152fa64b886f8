"""Child processes and folders that cannot outlive this process, even if it is killed."""

import contextlib
import os
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.services.waiting import until


@contextlib.contextmanager
def _cleanup_script(script, *arguments):
    """Run a shell script when the block ends or this process dies: either closes the shell's stdin."""
    shell = subprocess.Popen(
        ["/bin/sh", "-c", f"read _; {script}", "sh", *map(str, arguments)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        shell.communicate(b"\n")


@contextlib.contextmanager
def scratch():
    """A temporary folder."""
    folder = Path(tempfile.mkdtemp(prefix="guardian-test-"))
    # A server that is being killed at the same moment may still add a file.
    with _cleanup_script('rm -rf "$1" || { sleep 2; rm -rf "$1"; }', folder):
        yield folder


class Process(subprocess.Popen):
    log: Path

    @property
    def output(self):
        """What it has written so far, to stdout and stderr, unless those were sent elsewhere."""
        return self.log.read_text(errors="replace")

    def wait_until(self, condition, timeout=120):
        """Like `until`, but fails at once, with the output, if the process ends first."""

        def met():
            ended = self.poll() is not None
            if not (result := condition()) and ended:
                raise RuntimeError(
                    f"{self.args[0]} ended with status {self.returncode}:\n{self.output[-4000:]}"
                )
            return result

        return until(met, timeout, message=lambda: f"{self.args[0]} wrote:\n{self.output[-4000:]}")

    def wait_for_output(self, text, timeout=120):
        self.wait_until(lambda: text in self.output, timeout)


@contextlib.contextmanager
def spawn(command, *, env=None, stop=signal.SIGKILL, **options):
    """Run `command`, a list, while the block runs. Then it and its children get the signal `stop`.

    `env` adds to this process's environment. Other options are Popen's.
    """
    with scratch() as folder, (folder / "output").open("ab") as log:
        options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log} | options
        variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
        process = Process([str(part) for part in command], env=variables, start_new_session=True, **options)
        process.log = folder / "output"
        try:
            with _cleanup_script('kill -s "$1" -- "-$2"', stop.name.removeprefix("SIG"), process.pid):
                yield process
        finally:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(30)
            process.kill()
            process.wait()
            for pipe in filter(None, [process.stdin, process.stdout, process.stderr]):
                with contextlib.suppress(BrokenPipeError):
                    pipe.close()


def run(command, *, timeout=180, check=True, input=None, **options):
    """Run `command` to its end, and return a CompletedProcess with its output as text."""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with spawn(command, text=True, **pipes | options) as process:
        stdout, stderr = process.communicate(input, timeout)
    if check and process.returncode:
        raise RuntimeError(f"{command[0]} ended with status {process.returncode}:\n{stdout}\n{stderr}")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

"""Runs commands on this machine or on another, through any shell that reads a script."""

import os
import select
import shlex
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

PATIENCE_SECONDS = 300

Argv = Sequence[str | int | Path]


class BenchError(Exception):
    """A measurement could not be taken."""


class Job:
    """A running command. Its id and status travel in its output, as not every shell keeps them."""

    def __init__(self, host: "Host", argv: Argv) -> None:
        self._host = host
        self._command = shlex.join(map(str, argv))
        self._output = b""
        self._ended = False
        # In a session of its own, it outlives a Ctrl-C and is stopped in order.
        self._shell = subprocess.Popen(
            host.shell, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
        )
        assert self._shell.stdin is not None
        with self._shell.stdin as script:
            start = f"sh -c 'echo $$; exec \"$@\"' sh {self._command} </dev/null 2>&1"
            script.write(f'{start}; printf "\\n%s" $?\n'.encode())
        self.await_output("\n")
        pid, self._output = self._output.split(b"\n", 1)
        self.pid = int(pid)

    def await_until(self, condition: Callable[[], bool]) -> None:
        """Fails if the command ends before the condition holds."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            if self._ended or time.monotonic() > deadline:
                raise self._error("ended early" if self._ended else "timed out")
            self._read(timeout_seconds=0.05)

    def await_output(self, text: str) -> None:
        self.await_until(lambda: text.encode() in self._output)

    def await_port(self, port: int) -> None:
        query = ["ss", "--no-header", "--listening", "--tcp", f"sport = :{port}"]
        self.await_until(lambda: bool(self._host.run(query)))

    def finish(self) -> str:
        """Waits for the command to succeed, and returns its output and errors."""
        output, _, status = self._drain().rpartition("\n")
        if status != "0":
            raise self._error("failed")
        return output

    def stop(self) -> None:
        while not self._ended and self._read(timeout_seconds=0):
            pass
        if not self._ended:
            Job(self._host, ["kill", self.pid])._drain()
            self._drain()

    def _drain(self) -> str:
        while not self._ended:
            if not self._read(PATIENCE_SECONDS):
                raise self._error("timed out")
        return self._output.decode(errors="replace")

    def _read(self, timeout_seconds: float) -> bool:
        stream = self._shell.stdout
        assert stream is not None
        if not select.select([stream], [], [], timeout_seconds)[0]:
            return False
        data = os.read(stream.fileno(), 65536)
        self._output += data
        if not data:
            self._ended = True
            stream.close()
            self._shell.wait()
        return True

    def _error(self, what: str) -> BenchError:
        output = self._output.decode(errors="replace")
        return BenchError(f"on {self._host.address}, `{self._command}` {what}:\n{output}")


@dataclass(frozen=True)
class Host:
    address: str = "127.0.0.1"
    shell: tuple[str, ...] = ("sh",)

    @staticmethod
    def over_ssh(spec: str) -> "Host":
        """Takes [USER@]HOST[=IP], with its address on the network under test."""
        login, _, address = spec.partition("=")
        shell = ("ssh", "-o", "BatchMode=yes", "--", login, "sh")
        return Host(address or login.rpartition("@")[2], shell)

    @contextmanager
    def running(self, argv: Argv) -> Iterator[Job]:
        job = Job(self, argv)
        try:
            yield job
        finally:
            job.stop()

    def run(self, argv: Argv) -> str:
        with self.running(argv) as job:
            return job.finish()

    @contextmanager
    def scratch_directory(self) -> Iterator[Path]:
        path = Path(self.run(["mktemp", "-d", "/tmp/wharf-bench.XXXXXX"]).strip())
        try:
            yield path
        finally:
            self.run(["rm", "-rf", path])

    def write(self, path: Path, text: str) -> None:
        """Creates a private file. The text is on no command line, so it may be a key."""
        script = f"umask 077; printf %s {shlex.quote(text)} >{shlex.quote(str(path))}\n"
        subprocess.run(self.shell, input=script.encode(), check=True, timeout=PATIENCE_SECONDS)

"""The process that holds libfranka. cpp/franka_driver describes its requests."""

import os
import socket
import subprocess
import sys
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from duomind_core._core import FRANKA_LINK_VERSION
from duomind_core.backends.threads import in_thread
from duomind_core.errors import BackendError, InputError

PROGRAM = Path(sys.prefix, "bin/duomind-franka-driver")
INSTALL = "in a clone of DuoMind Core, run `python scripts/install_franka_driver.py`"
CONNECT_SECONDS = 10.0
_ENDED = "the FR3 driver has ended"


class DriverError(BackendError):
    """A request that failed. `kind` is "version", whose `values` are the robot's and ours, "realtime" or "error"."""

    def __init__(self, cause: str, kind: str = "error", *values: str) -> None:
        super().__init__(cause)
        self.kind, self.values = kind, values


class Driver:
    """A running driver, connected to nothing yet. Raises InputError unless one that suits this package is installed."""

    def __init__(self) -> None:
        if not PROGRAM.exists():
            raise InputError(f"the FR3 driver is not installed: {INSTALL}")
        self._numbers = count()
        self._answers: dict[str, Future[list[str]]] = {}
        with ExitStack() as opened:
            self._requests, requests = map(opened.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            ours, commands = map(opened.enter_context, socket.socketpair(type=socket.SOCK_SEQPACKET))
            reports = os.memfd_create("franka-reports")
            opened.callback(os.close, reports)
            self.link = ours.fileno(), reports  # as a `FrankaClient` takes it
            with requests, commands:
                theirs = commands.fileno(), reports
                command = [str(PROGRAM), *map(str, theirs)]
                # In a session of its own, no signal for our terminal or process group reaches it.
                self._process = subprocess.Popen(
                    command, stdin=requests.fileno(), pass_fds=theirs, start_new_session=True
                )
            self._reader = in_thread(self._read)
            self._opened = opened.pop_all()
        with suppress(DriverError):
            if self.call("version") == [FRANKA_LINK_VERSION]:
                return
        self.close()
        raise InputError(f"the FR3 driver does not start, or is of another version: {INSTALL}")

    @property
    def running(self) -> bool:
        return self._process.poll() is None

    def ask(self, *words: object) -> Future[list[str]]:
        """Sends a request without waiting for its answer. A failure is a DriverError."""
        number = str(next(self._numbers))
        self._answers[number] = answer = Future[list[str]]()
        try:
            self._requests.send(" ".join(map(str, (number, *words))).encode(), socket.MSG_NOSIGNAL)
        except OSError:
            self._abandon(number)
        return answer

    def call(self, *words: object, timeout: float | None = CONNECT_SECONDS) -> list[str]:
        try:
            return self.ask(*words).result(timeout)
        except TimeoutError:
            raise DriverError(f"no answer in {timeout:g} s") from None

    def dismiss(self) -> None:
        """Has it play each arm's trajectory to rest and exit, as it does when this process dies."""
        with suppress(OSError):
            self._requests.shutdown(socket.SHUT_WR)

    def close(self) -> None:
        """Dismisses it, and waits until it has gone. Open requests fail."""
        self.dismiss()
        self._process.wait()
        self._reader.result()
        self._opened.close()

    def _read(self) -> None:
        with suppress(OSError):
            while message := self._requests.recv(4096):
                number, kind, *values = message.decode(errors="replace").split("\n")
                if kind == "ok":
                    self._answers.pop(number).set_result(values)
                else:
                    self._answers.pop(number).set_exception(DriverError(values[0], kind, *values[1:]))
        for number in list(self._answers):
            self._abandon(number)

    def _abandon(self, number: str) -> None:
        if answer := self._answers.pop(number, None):
            answer.set_exception(DriverError(_ENDED))

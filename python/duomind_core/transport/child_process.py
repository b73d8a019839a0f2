"""Starts processes of ours that end with their parent, and take their orders from a private socket."""

import os
import socket
import subprocess
import sys
from multiprocessing.connection import Connection
from pkgutil import resolve_name

_LAST_WORDS_SECONDS = 2.0


class Child:
    """Nothing is pickled: the connection only frames bytes."""

    def __init__(self, function: str, *, python: str | None = None) -> None:
        """`function`, as `module:name`, is called there with the other end of the connection.

        The child imports what this process would, unless `python` names the interpreter of another environment.
        """
        ours, theirs = socket.socketpair()
        code = f"from {__name__} import main; main({function!r}, {theirs.fileno()})"
        paths = {"PYTHONPATH": "", "PYTHONHOME": ""} if python else {"PYTHONPATH": os.pathsep.join(sys.path)}
        with theirs:
            self.process = subprocess.Popen(
                [python or sys.executable, "-P", "-c", code],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={"OPENBLAS_NUM_THREADS": "1"} | os.environ | paths,
                start_new_session=True,  # Ctrl-C reaches only this process, which first brings the arms to rest.
            )
        self._socket = ours
        self.connection = Connection(os.dup(ours.fileno()))

    def close(self, seconds: float = _LAST_WORDS_SECONDS) -> None:
        """Kills a child that has not ended within `seconds`."""
        with self._socket:
            self._socket.shutdown(socket.SHUT_RDWR)  # also wakes a thread that is reading
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()


def main(function: str, descriptor: int) -> None:
    os.nice(5)  # the tick comes first
    resolve_name(function)(Connection(descriptor))

"""The one way to start a process of ours and call it: `Child` in the parent, and `Parent` in the child.

They share a private socket. A request is `[number, method, arguments, keywords]`, and its reply is
`[number, result, failure]`. A message whose number is None, in either direction, is a notice and has no reply.

The thin client and LeRobot's Python run this too, so it needs only Python 3.10, NumPy and msgpack.
"""

import fcntl
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from dataclasses import astuple
from itertools import count
from pkgutil import resolve_name
from threading import Thread
from typing import IO, Any

from duomind_core.errors import InputError, LinkError
from duomind_core.transport.channel import Channel
from duomind_core.transport.failure import Failure
from duomind_core.transport.msgpack_codec import Codec

_CLOSING_SECONDS = 2.0
_PLAIN = Codec()
# Each package is loaded from its own file. On the path, the packages beside it would be found too.
_BOOTSTRAP = """
import sys
from importlib.util import module_from_spec, spec_from_file_location
for name, file in {lent!r}.items():
    spec = spec_from_file_location(name, file)
    sys.modules[name] = module_from_spec(spec)
    spec.loader.exec_module(sys.modules[name])
from duomind_core.transport.child_process import main
main()
"""


class ChildEndedError(LinkError):
    """A child process that ended before it replied."""


class Child:
    """A child process, whose service any thread may call. It ends with `close`, or when this process does.

    Args:
        function: As `module:name`. The child calls it with its socket, on which it is to make a `Parent`.
        name: What errors call the process.
        codec: The same as the `Parent`'s.
        python: Another environment's interpreter. Without one, the child imports what this process would.
        lend: Packages of this process that the child loads from here, since that environment lacks them.
        background: Whether it gives way to the tick, by a lower priority and one BLAS thread.
        on_notice: Is given each of the child's notices, on a thread of this object's.
        output: A file, or `subprocess.DEVNULL`, for all that the child prints.
        keep_open: Descriptors that the child holds too, and so their locks.

    Raises:
        OSError: The interpreter cannot be started.
    """

    def __init__(
        self,
        function: str,
        name: str,
        *,
        codec: Codec = _PLAIN,
        python: str | None = None,
        lend: Sequence[str] = (),
        background: bool = True,
        on_notice: Callable[[Any], None] = lambda _: None,
        output: IO[bytes] | int | None = None,
        keep_open: Sequence[int] = (),
    ) -> None:
        code = _BOOTSTRAP.format(lent={package: sys.modules[package].__file__ for package in lend})
        paths = {"PYTHONPATH": "", "PYTHONHOME": ""} if python else {"PYTHONPATH": os.pathsep.join(sys.path)}
        threads, niceness = ({"OPENBLAS_NUM_THREADS": "1"}, 5) if background else ({}, 0)
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self.process = subprocess.Popen(
                    [python or sys.executable, "-P", "-c", code, function, str(niceness), str(theirs.fileno())],
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    pass_fds=[theirs.fileno(), *keep_open],
                    env=threads | os.environ | paths,
                    start_new_session=True,  # Ctrl-C reaches only this process, which first brings the arms to rest.
                )
            except OSError:
                ours.close()
                raise
        self.has_ended = False
        self._name, self._on_notice = name, on_notice
        self._channel = Channel(ours, codec)
        self._numbers = count()
        self._pending: dict[int, Future[Any]] = {}
        self._reader = Thread(target=self._read, name=name, daemon=True)
        self._reader.start()

    def call(self, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        """Returns what the service's method does. Raises its error as a DuoMindError, or ChildEndedError."""
        return self.submit(method, *arguments, **keywords).result()

    def submit(self, method: str, /, *arguments: Any, **keywords: Any) -> Future[Any]:
        """Begins a `call`. The future's `result` takes a time-out."""
        number = next(self._numbers)
        reply = self._pending[number] = Future()
        self._channel.send([number, method, arguments, keywords])
        if self.has_ended:
            self._fail_pending()
        return reply

    def notify(self, method: str, /, *arguments: Any) -> None:
        """A call with no reply, which never waits. Make one only after `flush` is true, and no `call` meanwhile."""
        self._channel.offer([None, method, arguments, {}])

    def flush(self, seconds: float = 0.0) -> bool:
        """Whether the last notice has been sent whole within that time."""
        return self._channel.flush(seconds)

    def kill(self) -> None:
        """Kills the child at once, with whatever it has started in its process group."""
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)

    def close(self, seconds: float = _CLOSING_SECONDS) -> int:
        """Tells the child to end, kills it if it has not within `seconds`, and returns its exit status."""
        self._channel.shut_down()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(seconds)
        self.kill()
        self._reader.join()
        self._channel.close()
        return self.process.wait()

    def _read(self) -> None:
        try:
            with suppress(EOFError, InputError):
                while True:
                    number, result, failure = self._channel.receive()
                    if number is None:
                        self._on_notice(result)
                    elif failure:
                        self._pending.pop(number).set_exception(Failure(*failure).error())
                    else:
                        self._pending.pop(number).set_result(result)
        finally:
            self.has_ended = True
            self._fail_pending()

    def _fail_pending(self) -> None:
        with suppress(KeyError):  # Another thread may be emptying it too.
            while True:
                self._pending.popitem()[1].set_exception(ChildEndedError(f"{self._name} has ended"))


class Parent:
    """The child's end of the socket."""

    def __init__(self, connection: socket.socket, codec: Codec = _PLAIN) -> None:
        self._socket, self._channel = connection, Channel(connection, codec)

    def serve(self, service: object, *, concurrent: bool = False) -> None:
        """Answers with the service's methods until the parent has gone: in turn, or each on a thread of its own."""
        with suppress(EOFError):
            while True:
                request = self._channel.receive()
                if concurrent:
                    Thread(target=self._answer, args=(service, *request), daemon=True).start()
                else:
                    self._answer(service, *request)

    def notify(self, notice: Any) -> None:
        """For the `Child`'s `on_notice`. Any thread may call this."""
        self._channel.send([None, notice, None])

    def has_sent_more(self) -> bool:
        """Whether another request is waiting, or the parent has gone."""
        return self._channel.is_readable()

    @contextmanager
    def dying_with_it(self) -> Iterator[None]:
        """For a long call, in which the parent is silent. If it goes, SIGIO ends this process, even one hung in C.

        Calls must be served in turn: Linux sends no SIGIO while a thread waits to read the socket.
        """
        flags = fcntl.fcntl(self._socket, fcntl.F_GETFL)
        fcntl.fcntl(self._socket, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._socket, fcntl.F_SETFL, flags | os.O_ASYNC)
        if self.has_sent_more():
            signal.raise_signal(signal.SIGIO)
        try:
            yield
        finally:
            fcntl.fcntl(self._socket, fcntl.F_SETFL, flags)

    def _answer(
        self, service: object, number: int | None, method: str, arguments: list[Any], keywords: dict[str, Any]
    ) -> None:
        if number is None:
            getattr(service, method)(*arguments)
            return
        try:
            self._channel.send([number, getattr(service, method)(*arguments, **keywords), None])
        except BaseException as error:  # The user's own policy may raise anything.
            self._channel.send([number, None, astuple(Failure.of(error))])


def main() -> None:
    """Where every child begins."""
    _, function, niceness, descriptor = sys.argv
    del sys.argv[1:]  # The user's code may parse them.
    os.nice(int(niceness))
    with socket.socket(fileno=int(descriptor)) as connection:
        resolve_name(function)(connection)

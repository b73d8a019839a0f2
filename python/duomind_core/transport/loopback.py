"""Confines UDP sockets that a library has bound to every address, so that only this machine can reach them."""

import select
import socket
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from duomind_core.transport.network import LOOPBACK

_PATIENCE = 10.0  # s


def open_sockets() -> dict[str, int]:
    """This process's sockets: by the kernel's name for each, a file descriptor."""
    sockets = {}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):  # closed since it was listed
            if (name := str(descriptor.readlink())).startswith("socket:"):
                sockets[name] = int(descriptor.name)
    return sockets


def confine_new_sockets(earlier: Collection[str], ports: range) -> None:
    """Binds to the loopback device each UDP socket on those ports that is not among the `earlier` open sockets.

    Their owner must be discarding what it reads. On return it has discarded all that came before. Raises OSError.
    """
    descriptors = [fd for name, fd in open_sockets().items() if name not in earlier and _listens_on(fd, ports)]
    if not descriptors:
        raise OSError("its sockets were not found")
    for descriptor in descriptors:
        with _borrowed(descriptor) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
            _await_drained(listener)


@contextmanager
def _borrowed(descriptor: int) -> Iterator[socket.socket]:
    # Given this flag, Python leaves the descriptor's blocking mode alone, whatever `setdefaulttimeout` says.
    borrowed = socket.socket(socket.AF_INET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK, fileno=descriptor)
    try:
        yield borrowed
    finally:
        borrowed.detach()


def _listens_on(descriptor: int, ports: range) -> bool:
    with suppress(OSError), _borrowed(descriptor) as candidate:  # Another thread may have closed its own socket.
        if candidate.getsockopt(socket.SOL_SOCKET, socket.SO_PROTOCOL) == socket.IPPROTO_UDP:
            host, port, *_ = candidate.getsockname()
            return host == "0.0.0.0" and port in ports
    return False


def _await_drained(listener: socket.socket) -> None:
    """Queues one byte behind whatever is waiting. Once the owner has read that, it is done with all before it."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
        sender.sendto(b"\0", (LOOPBACK, listener.getsockname()[1]))
    waiting, deadline = select.poll(), time.monotonic() + _PATIENCE
    waiting.register(listener, select.POLLIN)
    while waiting.poll(0):
        if time.monotonic() > deadline:
            raise TimeoutError("its sockets are not being read")
        time.sleep(0.001)

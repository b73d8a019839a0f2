"""Stands between a test's own client and server as a faulty network, which may change, repeat or delay messages."""

import socket
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path
from threading import Event, Thread

from duomind_core.transport.keys import read_key
from duomind_core.transport.network import LOOPBACK, Network

HEARTBEAT_BYTES = 69  # in a frame, under CURVE
_GREETING_BYTES, _LONG_FRAME = 64, 2  # of ZeroMQ's wire protocol


def repeated(frame):
    return frame * 2


def altered(frame):
    return frame[:-1] + bytes([frame[-1] ^ 1])


class Relay:
    """Listens where a client of `network` looks. Each frame passes through `upstream` or `downstream`."""

    def __init__(self, key, network, server):
        self.upstream = self.downstream = lambda frame: frame
        self._listener = socket.create_server((LOOPBACK, key.choose_ports(network.ports)[0]))
        self._sockets = []
        Thread(target=self._accept, args=(server,), daemon=True).start()

    def reset(self):
        while self._sockets:
            _close(self._sockets.pop())

    def close(self):
        _close(self._listener)
        self.reset()

    def _accept(self, server):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                far = socket.create_connection(server)
                self._sockets += near, far
                for end in near, far:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                for route in (near, far, "upstream"), (far, near, "downstream"):
                    Thread(target=self._forward, args=route, daemon=True).start()

    def _forward(self, source, sink, direction):
        def read(size):
            if len(data := source.recv(size, socket.MSG_WAITALL)) < size:
                raise ConnectionError
            return data

        with suppress(OSError):
            for size in 10, 1, _GREETING_BYTES - 11:  # Each side waits for the other's part before its next.
                sink.sendall(read(size))
            while True:
                flags = read(1)
                size = read(8 if flags[0] & _LONG_FRAME else 1)
                sink.sendall(getattr(self, direction)(flags + size + read(int.from_bytes(size))))
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


def _close(end):
    with end, suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def main(key_file, domain, host):
    """Repeats one request and alters another."""
    key, network, numbers = read_key(Path(key_file)), Network(int(domain)), count(1)
    relay = Relay(key, network, (host, key.choose_ports(network.ports)[0]))
    faults = [repeated, altered]

    def spoil(frame):
        is_due = faults and len(frame) > HEARTBEAT_BYTES and next(numbers) % 20 == 0
        return faults.pop(0)(frame) if is_due else frame

    relay.upstream = spoil
    print("relaying", flush=True)
    Event().wait()


if __name__ == "__main__":
    main(*sys.argv[1:])

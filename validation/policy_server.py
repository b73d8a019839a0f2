"""A policy server on loopback that speaks through openpi's own codec."""

import threading
import traceback
from contextlib import nullcontext, suppress
from pathlib import Path

from openpi_client import msgpack_numpy
from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

STAND_IN_PROFILE = Path(__file__).parents[1] / "examples" / "scripted_policy.yaml"


class PolicyServer:
    """`infer` returns a map, or bytes or text to be sent as they are. With `serial`, clients queue, as at openpi's."""

    def __init__(self, infer, *, port=0, serial=False, **options):
        self.infer, self.observations, self.headers = infer, [], []
        self._turn = threading.Lock() if serial else nullcontext()
        self._connections = []
        self._server = serve(
            self._handle, "127.0.0.1", port, compression=None, max_size=None, close_timeout=0.1, **options
        )
        self.port = self._server.socket.getsockname()[1]
        self.address = f"ws://127.0.0.1:{self.port}"
        self._thread = threading.Thread(target=self._server.serve_forever, daemon=True)
        self._thread.start()

    def _handle(self, connection):
        self._connections.append(connection)
        self.headers.append(connection.request.headers)
        with suppress(ConnectionClosed):
            connection.send(msgpack_numpy.packb({"model": "stand-in"}))
            for message in connection:
                self.observations.append(observation := msgpack_numpy.unpackb(message))
                try:
                    with self._turn:
                        reply = self.infer(observation)
                except Exception:
                    connection.send(traceback.format_exc())
                    connection.close(1011)
                    return
                connection.send(reply if isinstance(reply, bytes | str) else msgpack_numpy.packb(reply))

    def close(self):
        for connection in self._connections:
            connection.close()
        self._server.shutdown()
        self._thread.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

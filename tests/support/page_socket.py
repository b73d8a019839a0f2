"""Speaks viser's wire protocol to a page's server, as its own page would, at a fraction of a browser's cost."""

import re
import socket
from urllib.parse import urlsplit

import msgpack
import viser
import zstandard
from websockets.sync.client import connect


def start_page(processes, *arguments):
    """Runs `duomind`, and returns its process and its page's address."""
    process = processes.python("-m", "duomind_core", *arguments)
    return process, next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))


def open_socket(url, *, origin="own", name="127.0.0.1", path=None, **options):
    """Whatever name it gives, it reaches the server on loopback."""
    address = urlsplit(url)
    return connect(
        f"ws://{name}:{address.port}{address.path if path is None else path}",
        sock=socket.create_connection(("127.0.0.1", address.port)),
        origin=f"http://{name}:{address.port}" if origin == "own" else origin,
        subprotocols=[f"viser-v{viser.__version__}"],
        max_size=None,
        **options,
    )


class Panel:
    def __init__(self, connection):
        self._connection, self._uuids, self._html = connection, {}, {}
        self.places = {}  # of the scene's topmost nodes, by path

    def set(self, label, value=True):
        """True clicks a button."""
        while label not in self._uuids:
            self._read()
        update = {"type": "GuiUpdateMessage", "uuid": self._uuids[label], "updates": {"value": value}}
        self._connection.send(msgpack.packb(update))

    def wait_for(self, text):
        while not any(text in html for html in self._html.values()):
            self._read()

    def _read(self):
        frame = self._connection.recv(60)
        packed = frame[16 : 16 + int.from_bytes(frame[8:16], "little")]
        for message in msgpack.unpackb(zstandard.decompress(packed))["messages"]:
            given = message.get("props") or message.get("updates") or {}
            if message["type"] == "SetPositionMessage" and message["name"].count("/") == 1:
                self.places[message["name"]] = message["position"]
            if message["type"] == "RemoveSceneNodeMessage":
                self.places.pop(message["name"], None)
            if "label" in given and "uuid" in message:
                self._uuids[given["label"]] = message["uuid"]
            if "content" in given:
                self._html[message["uuid"]] = given["content"]

"""A viser server that only its own page, on this machine, can talk to."""

import secrets
import socket
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import rich
import viser
import websockets.asyncio.server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from duomind_core.errors import DuoMindError, InputError

_MAX_INCOMING_BYTES = 1 << 20
# The client is one file that unpacks its own scripts, workers and WebAssembly.
_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline' 'unsafe-eval' blob: data:; style-src 'unsafe-inline'; "
    "img-src blob: data:; font-src data:; connect-src 'self' blob: data:; "
    "frame-ancestors 'none'; base-uri 'none'; form-action 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class PageServer(viser.ViserServer):
    """`url` holds a secret, since other users of the machine can reach loopback too."""

    def __init__(self, title: str, port: int) -> None:
        """Port 0 takes a free one."""
        try:
            listener = socket.create_server(("127.0.0.1", port))
        except (OSError, OverflowError) as error:
            raise InputError(f"cannot serve the page on port {port}: {error}") from None
        port = listener.getsockname()[1]
        self._hosts = (f"127.0.0.1:{port}", f"localhost:{port}")
        self._path = f"/{secrets.token_urlsafe(16)}"
        self.url = f"http://{self._hosts[0]}{self._path}"
        serve, guarded = websockets.asyncio.server.serve, []

        def serve_guarded(handler: Any, *_address: Any, process_request: Any, **options: Any) -> Any:
            self._serve_file = process_request
            guarded.append(True)
            options |= {"max_size": _MAX_INCOMING_BYTES}
            return serve(handler, sock=listener, process_request=self._screen, **options)

        rich.reconfigure(quiet=True)  # viser would print an address without the secret
        # viser checks no header of a request, and has no place to add a check.
        with patch.object(websockets.asyncio.server, "serve", serve_guarded):
            super().__init__(host="127.0.0.1", port=0, label=title, verbose=False)
        if not guarded:
            self.stop()
            raise DuoMindError(f"viser {viser.__version__} serves in a way that cannot be guarded; install viser 1.1")
        # viser ignores a browser until it has reported its camera. A slow one shows Stop well before that.
        self.gui._resolve_client = lambda _: self  # type: ignore[assignment, method-assign]
        self.gui.configure_theme(control_width="large", show_logo=False, show_share_button=False)
        self.gui.main_panel.dock_right()

    def request_share_url(self, verbose: bool = True) -> None:
        """Any connected browser may ask for viser's public tunnel, whether or not the button is shown."""

    def _screen(self, connection: ServerConnection, request: Request) -> Response | None:
        hosts, origins = request.headers.get_all("Host"), request.headers.get_all("Origin")
        # A site that points its own name at loopback still sends that name.
        if len(hosts) != 1 or hosts[0] not in self._hosts:
            return connection.respond(HTTPStatus.FORBIDDEN, "This page is served to this machine only.\n")
        # That rules out a query too, by which the client could be made to run another server's scripts.
        if not secrets.compare_digest(request.path.encode(errors="replace"), self._path.encode()):
            return connection.respond(HTTPStatus.NOT_FOUND, "Open the whole address that duomind printed.\n")
        if "Upgrade" in request.headers:
            ours = origins == [f"http://{hosts[0]}"]
            return None if ours else connection.respond(HTTPStatus.FORBIDDEN, "Only this page may connect.\n")
        response: Response = self._serve_file(connection, Request("/", request.headers))
        response.headers.update(_HEADERS)
        return response

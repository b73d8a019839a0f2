"""The connection under both SDKs: where a key may go, how long a call may last, and how much it may return."""

import asyncio
import os
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from functools import cache
from ipaddress import ip_address
from threading import Thread
from typing import Any
from urllib.parse import urlsplit

import httpx2

from duomind_core.errors import InputError, ModelError
from duomind_core.models.protocol import Reply, Request
from duomind_core.models.retry_hints import named_wait, spent_quota

MAX_REPLY_BYTES = 1 << 20
# The SDKs are given this, and the real key is added on the way out, so nothing of theirs can log it.
PLACEHOLDER_KEY = "unset"

_OWN_KEY_VARIABLE = "DUOMIND_MODEL_KEY"
_PROVIDER_KEY_VARIABLES = {
    "api.openai.com": ("OPENAI_API_KEY",),
    "generativelanguage.googleapis.com": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
# The SDKs add others from the environment, such as an account's name, that are not meant for every host.
_SENT_HEADERS = ("host", "accept", "content-type", "content-length", "user-agent")
# Shorter keys are stand-ins such as "EMPTY", which a proper answer could hold by chance.
_MIN_SECRET_LENGTH = 8
_MASK = "[key]"
_OVERLOADED = (503, 529)
_MAX_QUOTE = 300  # characters of a server's complaint


class Endpoint:
    """One server. Calls run on an event loop, since only there can one be ended at any point, socket and all."""

    def __init__(
        self, url: str, *, deadline: float, key_variable: str | None, key_header: str, key_prefix: str = ""
    ) -> None:
        self.host = _checked_host(url)
        self.url = url.rstrip("/")
        self._deadline = deadline
        self._key = _read_key(url, self.host, key_variable)
        self._key_header, self._key_prefix = key_header, key_prefix
        self.http = httpx2.AsyncClient(
            trust_env=not _is_loopback(self.host),  # the environment names proxies
            timeout=None,
            limits=httpx2.Limits(max_keepalive_connections=0),  # so there is never anything to close
            event_hooks={"request": [self._sign], "response": [self._receive]},
        )

    def call(self, send: Callable[[], Coroutine[Any, Any, Reply]], request: Request) -> Reply:
        """Runs `send` within the deadline. However it fails, the result is a ModelError that holds no key."""
        started, limit = time.monotonic(), min(self._deadline, request.deadline or self._deadline)
        future = asyncio.run_coroutine_threadsafe(send(), _event_loop(os.getpid()))
        try:
            if not wait([future], limit).done:
                raise ModelError("deadline", f"{self.url} gave no complete reply within {limit:.3g} s")
        finally:
            future.cancel()
        if (failure := future.exception()) is not None:
            raise self.explain(failure)
        reply = future.result()
        counts = (reply.tokens_in, reply.tokens_out, reply.tokens_thinking)
        if not isinstance(reply.text, str | None) or any(type(n) is not int or n < 0 for n in counts if n is not None):
            raise ModelError("malformed", f"{self.url} sent a text or a token count of the wrong type")
        text = reply.text and self._masked(reply.text).encode(errors="replace").decode()  # JSON allows lone surrogates
        return replace(reply, text=text, seconds=time.monotonic() - started)

    async def _sign(self, request: httpx2.Request) -> None:
        headers = {name: request.headers[name] for name in _SENT_HEADERS if name in request.headers}
        headers["accept-encoding"] = "identity"
        if self._key:
            headers[self._key_header] = self._key_prefix + self._key
        request.headers = httpx2.Headers(headers)

    async def _receive(self, response: httpx2.Response) -> None:
        """Reads the whole body before the SDK sees any of it."""
        status = response.status_code
        if 300 <= status < 400:
            raise ModelError("rejected", f"{self.url} redirects (HTTP {status}), which is not followed")
        if response.headers.get("content-encoding", "identity") != "identity":  # it could unpack to any size
            raise ModelError("malformed", f"{self.url} sent a compressed reply, which was not asked for")
        body = bytearray()
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        async for chunk in response.stream:
            body += chunk
            if len(body) > MAX_REPLY_BYTES:
                raise ModelError("oversize", f"the reply was longer than {MAX_REPLY_BYTES} bytes")
        await response.stream.aclose()
        text = self._masked(body.decode(errors="replace"))
        if status >= 400:
            raise self._refusal(response, text)
        response.stream = httpx2.ByteStream(text.encode())

    def _refusal(self, response: httpx2.Response, body: str) -> ModelError:
        status, wait = response.status_code, named_wait(response.headers, body)
        cause = f"{self.url} answered HTTP {status}: {self._quote(body)}"
        if status == 429 and (quota := spent_quota(body)):
            return ModelError("rejected", f"{quota} is used up: {cause}")
        if status == 429:
            return ModelError("rate_limit", cause, wait)
        if status in _OVERLOADED:  # Any wait, even of nothing, says that the trouble will pass.
            return ModelError("server", cause, wait or 0.0)
        return ModelError("server", cause, wait) if status >= 500 or status == 408 else ModelError("rejected", cause)

    def explain(self, failure: BaseException) -> ModelError:
        """A new error, since the SDK's own holds the request and so the key."""
        cause: BaseException | None = failure
        while cause is not None:
            if isinstance(cause, ModelError):
                return ModelError(cause.kind, cause.cause, cause.retry_after)
            if isinstance(cause, httpx2.TransportError):
                return ModelError("unreachable", f"no reply from {self.url}: {self._quote(str(cause) or repr(cause))}")
            cause = cause.__cause__
        return ModelError("malformed", f"{self.url} did not answer as a model server: {self._quote(repr(failure))}")

    def _masked(self, text: str) -> str:
        if len(self._key) < _MIN_SECRET_LENGTH:
            return text
        return text.replace(self._key, _MASK).replace(self._key.replace("/", "\\/"), _MASK)

    def _quote(self, text: str) -> str:
        """A server's words, fit for a terminal."""
        text = self._masked(text).replace(self._key, _MASK) if self._key else text
        return " ".join("".join(c if c.isprintable() else " " for c in text[:_MAX_QUOTE]).split())


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, as a fork does not inherit the thread."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name=f"models-{process}", daemon=True).start()
    return loop


def _checked_host(url: str) -> str:
    """No message repeats the URL, which may hold a key."""
    with suppress(ValueError, httpx2.InvalidURL):
        parts = urlsplit(url)
        plain = "@" not in parts.netloc and not parts.query and not parts.fragment
        if plain and parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return httpx2.URL(url).host
    raise InputError(
        "a model's URL must look like http://127.0.0.1:8000/v1, with no password or query; "
        f"a key belongs in the environment variable {_OWN_KEY_VARIABLE}"
    )


def _is_loopback(host: str) -> bool:
    try:
        address = ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified  # servers print 0.0.0.0 as their address


def _read_key(url: str, host: str, variable: str | None) -> str:
    provider = _PROVIDER_KEY_VARIABLES.get(host, ())
    if provider and urlsplit(url).scheme != "https":
        raise InputError(f"the URL of {host} must start with https")
    names = (variable,) if variable else provider or (_OWN_KEY_VARIABLE,)
    key = next(filter(None, (os.environ.get(name, "").strip() for name in names)), "")
    if not key and (variable or provider):
        where = "that key_variable names" if variable else " or ".join(names)  # a key may be passed there by mistake
        raise InputError(f"{host} needs a key: set the environment variable {where}")
    if not (key.isascii() and key.isprintable()):
        raise InputError(f"the key in {' or '.join(names)} holds characters that a header cannot carry")
    return key

"""On a real clock, the process in which models, policies and image encoders run, so that none can hold up the tick."""

from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import cache
from socket import socket
from threading import Lock
from typing import Any, Self

import numpy as np

from duomind_core.arrays import Image
from duomind_core.errors import InputError
from duomind_core.models import Reply, Request, make_model
from duomind_core.policies.inference import Policy
from duomind_core.transport.child_process import Child, Parent
from duomind_core.transport.images import Encoding, encode_image
from duomind_core.transport.wire import Wire
from duomind_core.workcell.policy_source import open_policy

_WIRE = Wire([Request, Reply], limit=256 << 20)


class InferenceProcess(Child):
    """Any thread may call a method of `_InferenceService`, and waits for its own answer. Frames cross uncompressed."""

    def __init__(self) -> None:
        super().__init__(f"{__name__}:serve", "the process that runs models and policies", codec=_WIRE)

    def encode_image(self, image: Image, encoding: Encoding = "png") -> bytes:
        return bytes(self.call("encode", image, encoding))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class OutOfProcessModel:
    def __init__(self, inference_process: InferenceProcess, name: str, url: str | None, deadline: float) -> None:
        self._inference_process, self._where = inference_process, (name, url, deadline)
        inference_process.call("load_model", *self._where)

    def complete(self, request: Request) -> Reply:
        reply: Reply = self._inference_process.call("complete", self._where, request)
        return reply


class OutOfProcessPolicy:
    def __init__(self, inference_process: InferenceProcess, source: str, deadline: float, warm_up: float = 0.0) -> None:
        self._inference_process = inference_process
        self._number, self.name = inference_process.call("load_policy", source, deadline, warm_up)

    def infer(self, observation: dict[str, Any]) -> Mapping[str, Any]:
        reply: Mapping[str, Any] = self._inference_process.call("infer", self._number, observation)
        return reply

    def encode_image(self, image: Image, encoding: Encoding) -> bytes:
        return self._inference_process.encode_image(image, encoding)


class _InferenceService:
    def __init__(self, cleanup: ExitStack) -> None:
        self._cleanup = cleanup
        self._model = cache(lambda name, url, deadline: make_model(name, url, deadline=deadline))
        self._policies: list[Policy] = []
        self._locks: dict[int, Lock] = {}

    def encode(self, image: Image, encoding: Encoding) -> bytes:
        return encode_image(image, encoding)

    def load_model(self, *where: Any) -> None:
        self._model(*where)

    def complete(self, where: list[Any], request: Request) -> Reply:
        return self._model(*where).complete(request)

    def load_policy(self, source: str, deadline: float, warm_up: float) -> tuple[int, str]:
        policy, name = open_policy(source, deadline, warm_up, self._locks, self._cleanup)
        self._policies.append(policy)
        return len(self._policies) - 1, name

    def infer(self, number: int, observation: dict[str, Any]) -> Any:
        reply = self._policies[number].infer(_writable(observation))
        # Whatever else a policy returns is never read, and need not be plain data.
        if isinstance(reply, Mapping):
            return {key: _plain(value) for key, value in reply.items() if isinstance(key, str)}
        return _plain(reply)


def serve(connection: socket) -> None:
    """The child's side."""
    with ExitStack() as cleanup:
        Parent(connection, _WIRE).serve(_InferenceService(cleanup), concurrent=True)


def _writable(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _writable(item) for key, item in value.items()}
    return value.copy() if isinstance(value, np.ndarray) else value


def _plain(value: Any) -> Any:
    with suppress(InputError, TypeError, ValueError, RuntimeError):
        value = np.asarray(value) if hasattr(value, "__array__") else value
        _WIRE.decode(_WIRE.encode(value))
        return value
    return f"a {type(value).__name__}"

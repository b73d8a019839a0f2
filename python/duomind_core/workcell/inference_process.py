"""On a real clock, the process in which models, policies and image encoders run, so that none can hold up the tick."""

from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from multiprocessing.connection import Connection
from threading import Lock, Thread
from typing import Any, Self

import numpy as np

from duomind_core.arrays import Image
from duomind_core.errors import InputError, LinkError
from duomind_core.models import Reply, Request, make_model
from duomind_core.policies.inference import Policy
from duomind_core.transport.child_process import Child
from duomind_core.transport.images import Encoding, encode_image
from duomind_core.transport.wire import Failure, Wire
from duomind_core.workcell.policy_assignment import open_policy

_WIRE = Wire([Request, Reply], limit=256 << 20)


class InferenceProcess:
    """Any thread may call it, and waits for its own answer. Frames cross as they are, which costs one copy."""

    def __init__(self) -> None:
        self._child = Child(f"{__name__}:serve")
        self._numbers, self._sending = count(), Lock()
        self._open: dict[int, Future[Any]] = {}
        self._gone = False
        self._reader = Thread(target=self._read, name="inference process", daemon=True)
        self._reader.start()

    def call(self, method: str, *arguments: Any) -> Any:
        """Of `_Services`. Raises what that raised, or LinkError."""
        data = _WIRE.encode([number := next(self._numbers), method, arguments])
        answer = self._open[number] = Future[Any]()
        with self._sending, suppress(OSError):
            self._child.connection.send_bytes(data)
        if self._gone:
            self._abandon()
        if isinstance(result := answer.result(), Failure):
            raise result.error()
        return result

    def encode_image(self, image: Image, encoding: Encoding = "png") -> bytes:
        return bytes(self.call("encode", image, encoding))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.close()
        self._reader.join()
        with self._sending:
            self._child.connection.close()

    def _read(self) -> None:
        with suppress(EOFError, OSError, InputError):
            while True:
                number, result = _WIRE.decode(self._child.connection.recv_bytes())
                self._open.pop(number).set_result(result)
        self._gone = True
        self._abandon()

    def _abandon(self) -> None:
        with suppress(KeyError):
            while True:
                self._open.popitem()[1].set_exception(LinkError("the process that runs models and policies has ended"))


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


class _Services:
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


def serve(connection: Connection) -> None:
    """The child's side. It returns when the parent has gone."""
    sending = Lock()

    def answer(number: int, method: str, arguments: list[Any]) -> None:
        try:
            data = _WIRE.encode([number, getattr(services, method)(*arguments)])
        except BaseException as error:  # The user's own policy may raise anything.
            data = _WIRE.encode([number, Failure.of(error)])
        with sending, suppress(OSError):
            connection.send_bytes(data)

    with ExitStack() as cleanup, suppress(EOFError, OSError):
        services = _Services(cleanup)
        while True:
            Thread(target=answer, args=_WIRE.decode(connection.recv_bytes()), daemon=True).start()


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

"""The secret that a served cell shares with its agents and scripts. It lies in a file that only its owner can read."""

import fcntl
import hmac
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, NamedTuple, Self

import zmq
from zmq.utils import z85

from duomind_core.errors import InputError

KeyFile = str | PathLike[str]

_FORMAT = re.compile(rb"duomind-key ([0-9]{1,9}) (\S+)\s*")
_SECRET = re.compile(rb"[0-9a-f]{64}")
_VERSION = 1
_MAX_BYTES = 256
_PORTS = 4


class CurvePair(NamedTuple):
    """In Z85, as ZeroMQ takes them."""

    public: bytes
    secret: bytes


@dataclass(frozen=True, slots=True)
class Key:
    secret: bytes = field(repr=False)

    @classmethod
    def random(cls) -> Self:
        return cls(secrets.token_bytes(32))

    def curve_pair(self, side: Literal["server", "client"]) -> CurvePair:
        secret = z85.encode(self._derive(f"curve {side}"))
        return CurvePair(zmq.curve_public(secret), secret)

    def choose_ports(self, ports: range) -> list[int]:
        """Where its cell may listen. It takes the first that is free, so cells can share a host and a domain."""
        return sorted(ports, key=lambda port: self._derive(f"port {port}"))[:_PORTS]

    def _derive(self, purpose: str) -> bytes:
        return hmac.digest(self.secret, purpose.encode(), "sha256")


def key_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config") / "duomind" / "keys"


def key_path(cell: KeyFile | None, file: KeyFile | None) -> Path:
    """`file` if it is given; else that of the cell with this name or file name; else the only one that the user has."""
    if file is not None:
        return Path(file)
    if cell is not None:
        return key_folder() / f"{Path(cell).stem}.key"
    found = sorted(key_folder().glob("*.key"))
    if not found:
        raise InputError(f"there is no key in {key_folder()}: `duomind serve` makes one, to be copied to other hosts")
    if len(found) > 1:
        raise InputError(f"name the cell, or its key file; there are keys for {', '.join(key.stem for key in found)}")
    return found[0]


def read_key(path: Path) -> Key:
    try:
        # Without O_NONBLOCK, opening a named pipe would hang.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            status = os.fstat(file.fileno())
            text = file.read(_MAX_BYTES) if stat.S_ISREG(status.st_mode) else b""
    except OSError as error:
        raise InputError(f"cannot read the key {path}: {error.strerror}; `duomind serve` makes it") from None
    if (match := _FORMAT.fullmatch(text)) and int(match[1]) != _VERSION:
        raise InputError(f"{path}: this release reads keys of version {_VERSION}, got {int(match[1])}")
    if not match or not _SECRET.fullmatch(match[2]):
        raise InputError(f"{path} is not a key that `duomind serve` made")
    if status.st_mode & 0o077 or status.st_uid != os.geteuid():
        raise InputError(f"the key {path} must belong to you, and be closed to others: chmod 600 {path}")
    return Key(bytes.fromhex(match[2].decode()))


@contextmanager
def serving_key(path: Path) -> Iterator[Key]:
    """Makes the key if there is none, and keeps a second cell on this host from using it meanwhile."""
    if not os.path.lexists(path):
        _create(path)
    key = read_key(path)
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"a cell is being served with {path} already; give this one its own --key FILE") from None
        yield key


def _create(path: Path) -> None:
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Linked once it is whole, so nobody reads half of it, and of two that race one wins.
        with NamedTemporaryFile("w", dir=path.parent) as file, suppress(FileExistsError):
            print("duomind-key", _VERSION, Key.random().secret.hex(), file=file, flush=True)
            os.link(file.name, path)
    except OSError as error:
        raise InputError(f"cannot make the key {path}: {error.strerror}") from None

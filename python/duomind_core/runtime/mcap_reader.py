"""Reads what `recorder` writes, from the front and with no index. The `mcap` package's reader is ten times slower."""

import struct
import zlib
from collections.abc import Iterator
from os import fstat
from pathlib import Path
from typing import BinaryIO

import zstandard
from mcap.opcode import Opcode

from duomind_core.errors import InputError

MAX_CHUNK_BYTES = 256 << 20

_MAGIC = b"\x89MCAP0\r\n"
_RECORD = struct.Struct("<BQ")  # opcode, length
_CHUNK = struct.Struct("<16xQII4s8x")  # size and CRC once unpacked, then the compression's name and its length
_CHANNEL = struct.Struct("<H2xI")  # id, length of the topic
_MESSAGE = struct.Struct("<H4xQ8x")  # channel, log time


class McapReader:
    """Yields each message's topic, stamp and bytes, as they were written, up to the end or the first damage."""

    def __init__(self, path: Path) -> None:
        self.complete = False  # once read: whether the file ended as a closed record does
        self._path = path
        self._topics: dict[int, str] = {}

    def __iter__(self) -> Iterator[tuple[str, int, bytes]]:
        if not self._path.is_file():
            raise InputError(f"{self._path} is missing, or is not a file")
        try:
            with self._path.open("rb") as file:
                if file.read(len(_MAGIC)) != _MAGIC:
                    raise InputError(f"{self._path} is not an MCAP file")
                for chunk in self._chunks(file):
                    yield from self._unpack(chunk)
        except OSError as error:
            raise InputError(f"cannot read {self._path}: {error.strerror}") from None
        except (struct.error, zstandard.ZstdError, KeyError, UnicodeDecodeError):
            return

    def _chunks(self, file: BinaryIO) -> Iterator[bytes]:
        limit = min(fstat(file.fileno()).st_size, MAX_CHUNK_BYTES)
        while True:
            opcode, length = _RECORD.unpack(file.read(_RECORD.size))
            if not 0 < length <= limit or len(body := file.read(length)) < length:
                return
            if opcode == Opcode.FOOTER:
                self.complete = True
                return
            if opcode == Opcode.CHUNK:
                size, crc, *compression = _CHUNK.unpack_from(body)
                if compression != [4, b"zstd"]:
                    raise InputError(f"{self._path} was not written by a run: its chunks are not zstd")
                stream = zstandard.ZstdDecompressor().stream_reader(body[_CHUNK.size :])
                if size > MAX_CHUNK_BYTES or zlib.crc32(chunk := stream.read(size)) != crc:
                    return
                yield chunk

    def _unpack(self, chunk: bytes) -> Iterator[tuple[str, int, bytes]]:
        end, topics, message = 0, self._topics, Opcode.MESSAGE.value
        while end < len(chunk):
            opcode, length = _RECORD.unpack_from(chunk, end)
            start = end + _RECORD.size
            end = start + length
            if opcode == message:
                channel, stamp = _MESSAGE.unpack_from(chunk, start)
                yield topics[channel], stamp, chunk[start + _MESSAGE.size : end]
            elif opcode == Opcode.CHANNEL:
                channel, size = _CHANNEL.unpack_from(chunk, start)
                topics[channel] = chunk[start + _CHANNEL.size :][:size].decode()

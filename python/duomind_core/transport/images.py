"""Camera frames as files, for a model's prompt or the record."""

from io import BytesIO
from typing import Literal

import numpy as np

from duomind_core.arrays import Image
from duomind_core.errors import InputError

Encoding = Literal["png", "jpeg"]

_SIGNATURES: dict[Encoding, bytes] = {"png": b"\x89PNG\r\n\x1a\n", "jpeg": b"\xff\xd8\xff"}


def check_image(image: Image) -> None:
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, got {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(f"an image must be RGB, uint8 of shape (height, width, 3), got {image.dtype} {image.shape}")


def encode_image(image: Image, encoding: Encoding = "png") -> bytes:
    """The bytes of a PNG file, which is exact, or of a JPEG file, which is quicker to make."""
    from PIL.Image import fromarray  # most runs have no cameras

    check_image(image)
    if encoding not in _SIGNATURES:
        raise InputError(f"an image's encoding must be png or jpeg, got {encoding!r}")
    file = BytesIO()
    fromarray(image).save(file, encoding, compress_level=1, quality=90)
    return file.getvalue()


def encoding_of(encoded: bytes) -> Encoding:
    for encoding, signature in _SIGNATURES.items():
        if isinstance(encoded, bytes) and encoded.startswith(signature):
            return encoding
    raise InputError("expected the bytes of a PNG or JPEG file, as encode_image gives them")

"""Camera frames as files, for a model's prompt or the record."""

from io import BytesIO
from typing import BinaryIO, Literal

import numpy as np

from duomind_core.arrays import Image
from duomind_core.cell.values import MAX_IMAGE_SIDE
from duomind_core.errors import InputError, require

Encoding = Literal["png", "jpeg"]
Fit = Literal["pad", "crop", "stretch"]

MAX_SHOWN_SIDE = 640  # pixels
_KEPT_QUALITY = 85

_SIGNATURES: dict[Encoding, bytes] = {"png": b"\x89PNG\r\n\x1a\n", "jpeg": b"\xff\xd8\xff"}


def check_size(width: int, height: int) -> None:
    if not (0 < width <= MAX_IMAGE_SIDE and 0 < height <= MAX_IMAGE_SIDE):
        raise InputError(f"an image's sides must be 1 to {MAX_IMAGE_SIDE} pixels, got {width} x {height}")


def check_image(image: Image) -> None:
    if not isinstance(image, np.ndarray):
        raise InputError(f"an image must be a NumPy array, got {type(image).__name__}")
    if image.dtype != np.uint8 or image.ndim != 3 or image.shape[2] != 3 or not image.size:
        raise InputError(f"an image must be RGB, uint8 of shape (height, width, 3), got {image.dtype} {image.shape}")


def encode_image(image: Image, encoding: Encoding = "png") -> bytes:
    """The RGB `image` as a file's bytes. The `encoding` "png" is exact, and "jpeg" is quicker to make."""
    from PIL.Image import fromarray  # most runs have no cameras

    check_image(image)
    if encoding not in _SIGNATURES:
        raise InputError(f"an image's encoding must be png or jpeg, got {encoding!r}")
    file = BytesIO()
    fromarray(image).save(file, encoding, compress_level=1, quality=90)
    return file.getvalue()


def encode_jpeg_through(scratch: BinaryIO, image: Image) -> bytes:
    """Pillow lets go of Python's lock, for which a tick would wait, only while it encodes into a real file."""
    from PIL.Image import fromarray

    scratch.seek(0)
    fromarray(image).save(scratch, "jpeg", quality=_KEPT_QUALITY)
    size = scratch.tell()
    scratch.seek(0)
    return scratch.read(size)


def decode_file(encoded: bytes | memoryview) -> Image:
    """The RGB pixels of a PNG or JPEG file. OpenCV does it without Python's lock, for which a tick would wait."""
    from PIL.Image import DecompressionBombError
    from PIL.Image import open as open_image

    with require("cameras", "a compressed image"):
        import cv2

    damaged = InputError(f"its {len(encoded):,} bytes are not a whole JPEG or PNG file")
    try:
        with open_image(BytesIO(encoded), formats=("JPEG", "PNG")) as header:
            size, mode = header.size, header.mode
    except (OSError, SyntaxError, ValueError, DecompressionBombError):
        raise damaged from None
    check_size(*size)
    if mode.startswith("I"):
        raise InputError("expected 8 bits a channel, got 16, as a depth image has")
    image = cv2.imdecode(np.frombuffer(encoded, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    if image is None:
        raise damaged
    return np.asarray(image, np.uint8)


def fit_image(image: Image, width: int, height: int, fit: Fit = "pad") -> Image:
    """At that size. Where the shapes differ, it gets black bars, loses its edges, or is stretched."""
    if image.shape[:2] == (height, width):
        return image
    with require("cameras", "resizing a camera's frames"):
        import cv2

    size, own = np.array([width, height]), np.array(image.shape[1::-1])
    inner = size
    if fit == "pad":
        inner = np.maximum(1, np.rint(own * (size / own).min())).astype(int)
    elif fit == "crop":
        image = _middle(image, *np.maximum(1, np.rint(size * (own / size).min())).astype(int))
    fitted = np.zeros((height, width, 3), np.uint8)
    smoothing = cv2.INTER_AREA if inner[0] < image.shape[1] else cv2.INTER_LINEAR
    _middle(fitted, *inner)[:] = cv2.resize(image, inner.tolist(), interpolation=smoothing)
    return fitted


def _middle(image: Image, width: int, height: int) -> Image:
    top, left = (image.shape[0] - height) // 2, (image.shape[1] - width) // 2
    return image[top : top + height, left : left + width]


def shrink_image(image: Image) -> Image:
    """For a language model, which charges by the pixel, and for the link to an agent."""
    height, width = image.shape[:2]
    scale = min(1.0, MAX_SHOWN_SIDE / max(width, height))
    return fit_image(image, max(1, round(width * scale)), max(1, round(height * scale)), "stretch")


def encoding_of(encoded: bytes) -> Encoding:
    for encoding, signature in _SIGNATURES.items():
        if isinstance(encoded, bytes) and encoded.startswith(signature):
            return encoding
    raise InputError("expected the bytes of a PNG or JPEG file, as encode_image gives them")

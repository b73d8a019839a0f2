"""Raw images in YUV and Bayer encodings. They are laid out here as V4L2 defines them, without OpenCV."""

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.transport.image_messages import decode_image
from duomind_core.transport.pixel_formats import ENCODINGS, to_rgb
from support.camera_rig import ros_image

WIDTH, HEIGHT = 20, 12
# Blocks of four by four pixels, so that no subsampling loses anything.
RGB = np.random.default_rng(0).integers(256, size=(HEIGHT // 4, WIDTH // 4, 3)).repeat(4, axis=0).repeat(4, axis=1)
_LUMA = RGB @ [0.299, 0.587, 0.114]
Y = 16 + _LUMA * 219 / 255
U, V = (128 + (RGB[..., channel] - _LUMA) / span * 224 / 255 for channel, span in ((2, 1.772), (0, 1.402)))


def woven(*planes):
    return np.stack(planes, axis=2).reshape(len(planes[0]), -1)


UYVY, YUYV = woven(U[:, ::2], Y[:, ::2], V[:, ::2], Y[:, 1::2]), woven(Y[:, ::2], U[:, ::2], Y[:, 1::2], V[:, ::2])
PLANES = {
    "uyvy": [UYVY],
    "yuv422": [UYVY],
    "yuyv": [YUYV],
    "yuv422_yuy2": [YUYV],
    "nv12": [Y, woven(U[::2, ::2], V[::2, ::2])],
    "nv21": [Y, woven(V[::2, ::2], U[::2, ::2])],
    "nv24": [Y, woven(U, V)],
}


def decoded(data, encoding, step):
    rows = np.rint(data).astype(np.uint8).reshape(1, -1)
    return decode_image(ros_image(1, rows, encoding, height=HEIGHT, width=WIDTH, step=step))[1].astype(int)


@pytest.mark.parametrize("padded", [False, True])
@pytest.mark.parametrize("encoding", PLANES)
def test_yuv_gives_the_colours_that_it_was_made_from(encoding, padded):
    planes = [np.pad(plane, ((0, 0), (0, padded * plane.shape[1] // 5))) for plane in PLANES[encoding]]
    data = np.concatenate(planes, axis=None)
    for step in (planes[0].shape[1], len(data) // HEIGHT):  # of the first plane, or of both
        assert np.abs(decoded(data, encoding, step) - RGB).max() <= 2


@pytest.mark.parametrize("order", ["rggb", "bggr", "gbrg", "grbg"])
def test_a_bayer_pattern_is_named_from_its_top_left(order):
    colour = {"r": 200, "g": 120, "b": 30}
    mosaic = np.tile(np.reshape([colour[letter] for letter in order], (2, 2)), (HEIGHT // 2, WIDTH // 2))
    assert (decoded(mosaic, f"bayer_{order}8", WIDTH) == [200, 120, 30]).all()


@pytest.mark.parametrize(
    ("encoding", "width", "height", "step", "size", "cause"),
    [
        ("yuyv", 3, 2, 6, 12, "even width, got 3"),
        ("yuyv", 4, 2, 4, 16, "rows of 4 cannot be 4 x 2"),
        ("nv12", 4, 3, 4, 20, "even sides, got 4 x 3"),
        ("nv12", 4, 2, 4, 8, "8 bytes in rows of 4 cannot be"),
        ("nv24", 4, 2, 4, 23, "23 bytes in rows of 4 cannot be"),
    ],
)
def test_a_size_that_does_not_fit_is_refused(encoding, width, height, step, size, cause):
    with pytest.raises(dm.InputError, match=cause):
        to_rgb(bytes(size), encoding, width, height, step)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_any_small_layout_gives_a_picture_or_our_error(encoding):
    pictures = 0
    for width, height, step, size in np.random.default_rng(0).integers([1, 1, 0, 0], [5, 5, 14, 70], (300, 4)).tolist():
        try:
            image = to_rgb(bytes(size), encoding, width, height, step)
        except dm.InputError:
            continue
        assert (image.shape, image.dtype) == ((height, width, 3), np.uint8)
        pictures += 1
    assert 10 < pictures < 290

"""The printed ChArUco board: its page, and its corners in a picture."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image as Pillow
from PIL import ImageDraw, ImageFont

from duomind_core.arrays import Array, Image
from duomind_core.errors import InputError, os_errors_as, require

with require("cameras", "calibrating cameras"):
    import cv2

SQUARES = (7, 5)
SQUARE = 0.035  # m
PAGE = (0.279, 0.210)  # m; it fits both A4 and Letter
MIN_CORNERS = 12  # of 24; no line holds that many
_MARKER = 0.027  # m
_IDS = np.arange(233, 250)  # the last of DICT_4X4_250, which tags on objects are unlikely to use
_DOTS_PER_METRE = 20_000


@dataclass(frozen=True)
class Corners:
    p_board: Array  # (n, 3), from the middle of the board at its nominal size: x to the right, y down
    pixels: Array  # (n, 2)


def page(dots_per_metre: int = _DOTS_PER_METRE) -> Pillow.Image:
    """The board in the middle of a white page."""
    width, height = (round(count * SQUARE * dots_per_metre) for count in SQUARES)
    sheet = Pillow.new("L", (round(PAGE[0] * dots_per_metre), round(PAGE[1] * dots_per_metre)), 255)
    left, top = (sheet.width - width) // 2, (sheet.height - height) // 2
    sheet.paste(Pillow.fromarray(_detector().getBoard().generateImage((width, height))), (left, top))
    caption = f"Print at actual size: the pattern is {SQUARES[0] * SQUARE * 1e3:g} mm wide. Glue it to a stiff plate."
    font = ImageFont.load_default(0.003 * dots_per_metre)
    ImageDraw.Draw(sheet).text((left, top + height + 0.008 * dots_per_metre), caption, fill=0, font=font)
    return sheet


def write_page(path: Path) -> None:
    black_and_white = page().convert("1", dither=Pillow.Dither.NONE)
    with os_errors_as(InputError, f"cannot write {path}"), path.open("x+b") as file:
        black_and_white.save(file, "PDF", resolution=_DOTS_PER_METRE * 0.0254, title="Calibration board")


def find_corners(image: Image) -> Corners:
    """Raises InputError if too little of the board shows."""
    pixels, ids, _, _ = _detector().detectBoard(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
    if (found := 0 if ids is None else ids.size) < MIN_CORNERS:
        raise InputError(f"board not found: {found} of its corners show, where {MIN_CORNERS} are needed")
    p_board = np.array(_detector().getBoard().getChessboardCorners(), float).reshape(-1, 3)
    return Corners((p_board - p_board.mean(axis=0))[ids.ravel()], np.array(pixels, float).reshape(-1, 2))


@cache
def _detector() -> cv2.aruco.CharucoDetector:
    dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_250)
    options = cv2.aruco.CharucoParameters()
    options.tryRefineMarkers = True
    return cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard(SQUARES, SQUARE, _MARKER, dictionary, _IDS), options)

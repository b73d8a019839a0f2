"""A camera's file of views: for each picture of the board, the joint positions of the arm."""

import json
from itertools import count
from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image as Pillow
from pydantic import Field, field_validator

from duomind_core.arrays import Array, Image
from duomind_core.calibration.board import Corners, find_corners
from duomind_core.calibration.cell_writer import append_entry, write_new, yaml_text
from duomind_core.calibration.hand_eye import CameraFit, fit_camera
from duomind_core.calibration.touches import check_joints, only_version
from duomind_core.cameras.frames import Intrinsics
from duomind_core.cell.cameras import IntrinsicsSpec
from duomind_core.cell.cell import Cell
from duomind_core.cell.document import read_document
from duomind_core.cell.loading import validate
from duomind_core.cell.section import Section
from duomind_core.cell.values import Name, Number, Text, unknown
from duomind_core.errors import CellError, InputError, os_errors_as
from duomind_core.transport.images import encode_image

VIEWS_VERSION = 1
MAX_VIEWS = 200


class BoardView(Section):
    image: Text  # a PNG or JPEG file beside the file of views
    joints: tuple[Number, ...]

    @field_validator("image")
    @classmethod
    def _beside(cls, name: str) -> str:
        if Path(name).name != name:
            raise ValueError(f"expected the name of a file in the same folder, got {name!r}")
        return name


class BoardViews(Section):
    version: Annotated[Number, only_version(VIEWS_VERSION, "views")]
    arm: Name  # which carries the camera or the board
    intrinsics: IntrinsicsSpec | None = None  # what the source reported
    views: tuple[BoardView, ...] = Field(default=(), max_length=MAX_VIEWS)


def views_path(folder: Path, camera: str) -> Path:
    return folder / f"{camera}.yaml"


def read_views(path: Path, cell: Cell, camera: str) -> BoardViews:
    try:
        document = read_document(path, required="`version`, `arm` and `views`")
        views = validate(BoardViews, {key: value for key, value in document.items() if value is not None})
        if views.arm not in cell.arms:
            raise CellError("arm", unknown("arm", views.arm, cell.arms))
        if (carrier := cell.spec.cameras[camera].arm) not in (None, views.arm):
            raise CellError("arm", f"the cell has {camera} on {carrier}, not on {views.arm}")
        for index, view in enumerate(views.views):
            check_joints(f"views.{index}.joints", view.joints, cell.robots[views.arm])
    except CellError as error:
        raise InputError(f"{path}: {error}" if error.key else error.cause) from None
    return views


def save_view(folder: Path, cell: Cell, camera: str, arm: str, q: Array, image: Image, lens: Intrinsics | None) -> None:
    """`lens` is what the source reported, if anything."""
    path = views_path(folder, camera)
    picture = next(file for number in count() if not (file := folder / f"{camera}-{number:03}.png").exists())
    with os_errors_as(InputError, f"cannot write {picture}"):
        folder.mkdir(exist_ok=True)
        picture.write_bytes(encode_image(image))
    if not path.exists():
        reported = yaml_text({"intrinsics": lens_keys(lens)}) if lens else ""
        write_new(path, f"version: {VIEWS_VERSION}\narm: {json.dumps(arm, ensure_ascii=False)}\n{reported}views:\n")
    entry = {"image": picture.name, "joints": q.round(6).tolist()}
    append_entry(path, "view", entry, lambda file: len(read_views(file, cell, camera).views))


def lens_keys(lens: Intrinsics) -> dict[str, object]:
    """As a cell file spells them."""
    numbers = {key: np.round(getattr(lens, key), 6).tolist() for key in ("fx", "fy", "cx", "cy", "distortion")}
    return numbers | ({"fisheye": True} if lens.fisheye else {})


def fit_views(folder: Path, views: BoardViews, cell: Cell, camera: str, *, fit_lens: bool = False) -> CameraFit:
    """The lens is the cell file's `intrinsics`, or else the source's, as in a run. With neither it is fitted."""
    spec = cell.spec.cameras[camera]
    known = spec.intrinsics or views.intrinsics
    if fit_lens or not known:
        centre = (spec.size[0] - 1) / 2, (spec.size[1] - 1) / 2
        lens = Intrinsics(*spec.size, 1.0, 1.0, *centre, guessed=True, fisheye=bool(known and known.fisheye))
    else:
        lens = Intrinsics(*spec.size, **known.model_dump())
    corners = [_corners_in(folder / view.image, spec.size) for view in views.views]
    X_world_hands = [cell.bases[views.arm] @ cell.builds[views.arm].robot.fk(view.joints) for view in views.views]
    return fit_camera(corners, X_world_hands, lens, on_wrist=spec.arm is not None)


def _corners_in(path: Path, size: tuple[int, int]) -> Corners:
    try:
        with Pillow.open(path, formats=("PNG", "JPEG")) as picture:
            if picture.size != size:
                raise InputError(f"the picture's size is {list(picture.size)}, but the camera's `size` is {list(size)}")
            return find_corners(np.asarray(picture.convert("RGB")))
    except (OSError, ValueError, Pillow.DecompressionBombError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from None

"""Asks a model where something is in a camera's frame, and follows its point into the world."""

import json
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from PIL import Image as Pillow

from duomind_core.agents.prompts import object_schema
from duomind_core.arrays import Array
from duomind_core.cameras.frames import Frame
from duomind_core.cameras.projection import unproject
from duomind_core.cameras.rays import first_hit
from duomind_core.errors import CameraError, ModelError
from duomind_core.models.exchange import Exchange, ask
from duomind_core.models.pixels import PixelConvention, declared
from duomind_core.models.protocol import DEFAULT_DEADLINE, Model, Request
from duomind_core.runtime.state import MAX_AGE
from duomind_core.workcell.local import Workcell

_SYSTEM = "You find things in a picture from a robot's camera. Answer in JSON."


@dataclass(frozen=True, slots=True, eq=False)
class Located:
    xyz: Array  # in the world, on the surface that the camera saw
    on: str  # the object or fixture that it belongs to
    pixel: tuple[float, float]  # the column and row in the frame
    frame: Frame


def locate(
    team: Workcell,
    model: Model,
    what: str,
    *,
    camera: str,
    convention: PixelConvention | str,
    thinking_budget: int | None = None,
    attempts: int = 3,
    deadline: float = DEFAULT_DEADLINE,
    on_exchange: Callable[[Exchange], object] | None = None,
) -> Located:
    """Asks a model where something was when a camera took its newest frame. The arms may move meanwhile.

    Args:
        team, camera: The workcell, and the name of one of its cameras.
        model, what: Whom to ask, and the thing in plain words.
        convention: How the model writes points: a `PixelConvention`, or the name of one.
        thinking_budget: In tokens, or None for the model's own default.
        attempts, deadline, on_exchange: As for `models.ask`. The deadline is in seconds.

    Returns:
        The point `xyz` in the world [m], the object or fixture that it is `on`, its `pixel` and the `frame`.

    Raises:
        ModelError: Its kind is `not_found` if the model sees no such thing, and `no_surface` if it points at nothing
            that the cell knows.
        CameraError: The frame is stale, or the lens unknown.
    """
    convention = declared(convention)
    with team.lock:  # the poses are read now, since /tf may have forgotten this instant when the answer comes
        frame = team.live.cameras.fresh(camera)
        X_world_camera = team.live.cameras.X_world_camera(frame)
        poses = team.live.tf.lookup_many("world", team.cell.objects, frame.stamp, max_age=MAX_AGE)
    if frame.intrinsics.guessed:
        advice = "give it `intrinsics` or `fovy_deg`, or run `duomind calibrate cameras`"
        raise CameraError(f"camera {camera} has an unknown lens, so its pixels cannot be measured; {advice}")

    size, key = (frame.image.shape[1], frame.image.shape[0]), convention.key
    # Sent at the model's own size, the picture gives a server nothing to resize by rules of its own.
    image = np.asarray(Pillow.fromarray(frame.image).resize(convention.seen_size(size)))
    text = (
        f'Point to: {what}\nAnswer {{"{key}": POINT}}, where POINT is {convention.describe(size)}.'
        f' If it is not in the picture, answer {{"{key}": null}}.'
    )
    pair = {"type": "array", "items": {"type": "number"}, "minItems": 2, "maxItems": 2}
    schema = object_schema({key: {"anyOf": [pair, {"type": "null"}]}})

    def parse(reply: str) -> tuple[float, float] | None:
        return None if (point := json.loads(reply)[key]) is None else convention.pixel(point, size)

    request = Request(_SYSTEM, text, (image,), schema, thinking_budget)
    pixel = ask(model, request, parse, attempts=attempts, deadline=deadline, on_exchange=on_exchange)
    if pixel is None:
        raise ModelError("not_found", f"the model does not see {what!r} through camera {camera}")
    direction = X_world_camera[:3, :3] @ unproject(np.array([pixel]), frame.intrinsics)[0]
    objects = dict(zip(team.cell.objects, poses, strict=True))
    if np.isnan(direction).any() or not (hit := first_hit(team.cell.spec, objects, X_world_camera[:3, 3], direction)):
        where = f"pixel ({pixel[0]:.0f}, {pixel[1]:.0f}) of camera {camera}"
        raise ModelError("no_surface", f"the model points at {where}, where the cell has no fixture or object")
    return Located(hit[1], hit[0], pixel, frame)

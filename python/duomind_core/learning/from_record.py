"""Turns a run's record into a demonstration."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from duomind_core.arrays import Array
from duomind_core.cell.cell import Cell
from duomind_core.errors import InputError, TransformError
from duomind_core.learning.arm_columns import ArmColumns, stroke_in_use
from duomind_core.learning.demonstration import SQUEEZE, Demonstration, UnusableRunError
from duomind_core.learning.labels import label
from duomind_core.learning.recorded_frames import RecordedFrames
from duomind_core.report.record import Record
from duomind_core.runtime.live_cell import TICK
from duomind_core.runtime.recorder import RunFolder
from duomind_core.runtime.state import MAX_AGE

_LINGERING_TICKS = 15  # that are kept after the last motion
_STILL = 1e-7  # rad or m a tick


def demonstration_in(record: Record, fps: int, cameras: Iterable[str] = ()) -> Demonstration:
    """With the recorded frames of these cameras.

    Raises UnusableRunError if it shows nothing to learn, and InputError if it is not what a run writes.
    """
    if not record.complete:
        raise UnusableRunError("its record is cut short or damaged")
    states = np.dstack((record.joints, record.widths))
    commands = np.dstack((record.commands, record.commanded_widths))
    if not np.isfinite([states, commands]).all():
        raise UnusableRunError("its record holds a position that is not finite")
    steps = np.diff(commands, axis=0, prepend=commands[:1])
    moving = np.abs(steps).max(axis=2, initial=0) > _STILL
    if not moving.any():
        raise UnusableRunError("no arm moved")
    times = record.times[: np.flatnonzero(moving.any(axis=1))[-1] + _LINGERING_TICKS]
    if np.diff(times).max() > MAX_AGE:
        raise UnusableRunError(f"its ticks stalled for over {MAX_AGE:g} s")
    if record.events_on("objects"):
        raise UnusableRunError("objects were added or removed, and a data set has the same ones in every frame")
    cell, planned = record.cell, bool(record.events_on("plans"))
    events = record.events_on("messages", "decisions", "jobs")
    try:
        cells = map(record.state, range(len(record)))
        poses = ((list(now.tools.values()), now.object_poses, list(now.held.values())) for now in cells)
        tools, objects, held = map(np.array, zip(*poses, strict=True))
        labels = {
            arm: label(cell, arm, events, moving[:, index], tools[:, index, :3, 3], planned=planned)
            for index, arm in enumerate(cell.arms)
        }
    except (TransformError, KeyError) as error:
        raise InputError(f"the record in {record.folder} lacks a pose or an event's key: {error}") from None
    commands[..., -1] = _gripper_actions(cell, commands[..., -1], held.astype(bool))

    instants = np.arange(0, times[-1], 1 / fps)
    # A tick's command is for the tick after it.
    seen, told = np.rint(np.interp([instants, instants + 1 / fps - TICK], times, np.arange(len(times)))).astype(int)
    sentences = {arm: [by_tick[tick] for tick in seen] for arm, by_tick in labels.items()}
    file, stamps = RunFolder(record.folder).record, record.stamps[seen]
    images = {name: RecordedFrames(file, name, cell.spec.cameras[name], stamps).images for name in cameras}
    return Demonstration(cell, fps, states[seen], commands[told], tools[seen], objects[seen], sentences, images)


def _gripper_actions(cell: Cell, widths: Array, holding: NDArray[np.bool_]) -> Array:
    """A cup draws for as long as it holds something."""
    stroke, actions = ArmColumns.of(cell).stroke, np.empty_like(widths)
    gripping = _squeezing(holding, np.diff(widths, axis=0, prepend=widths[:1]) > _STILL)
    for index, arm in enumerate(cell.arms):
        if own := stroke_in_use(cell, arm):
            actions[:, index] = np.where(gripping[:, index], SQUEEZE, widths[:, index] * (stroke / own))
        else:
            actions[:, index] = np.where(holding[:, index], SQUEEZE, stroke)
    return actions


def _squeezing(holding: NDArray[np.bool_], opening: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """A planned grasp is recorded as the object's width. It lasts from the touch until the fingers are told to open."""
    ticks = np.arange(len(holding))[:, None]
    last_touch, last_opening = (np.maximum.accumulate(np.where(when, ticks, -1)) for when in (holding, opening))
    return np.array(last_touch > last_opening)

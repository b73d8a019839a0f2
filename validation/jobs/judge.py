"""Decides from the true history whether a job was done, and done rightly."""

import numpy as np

from validation.jobs import path_goals, resting_goals
from validation.jobs.resting_goals import Scene
from validation.jobs.solids import Solid, pose_of

LONGEST_FALL = 0.02
# For what a part sinks into its support, and what it falls within the tick in which it is let go.
FALL_SLACK = 0.001
LONGEST_SHOVE = 0.01
TOPPLED_DEG = 10


def stages_of(cell):
    """Each stage's goals, as pairs of a kind and its keys."""
    stages = [[]]
    for entry in cell["goal"]:
        if entry == "then":
            stages.append([])
        else:
            ((kind, keys),) = entry.items()
            stages[-1].append((kind, {"name": keys} if kind in ("open", "closed") else keys))
    return stages


def subjects(keys):
    return keys.get("objects") or [keys[key] for key in ("object", "name") if key in keys]


class Judge:
    def __init__(self, job, history):
        self.history, self.stages = history, stages_of(job.cell)
        self.goals = [goal for stage in self.stages for goal in stage]
        entries = {**job.cell["fixtures"], **job.cell["objects"]}
        self.solids = {name: Solid(entry, job.meshes) for name, entry in entries.items()}

    def faults(self, result):
        """All that is wrong with a run, each as "cause: detail". The gravest is first."""
        unmet = self.unmet()
        faults = []
        if result.success and unmet:
            faults.append(f"false success: {unmet}")
        touched = {name for kind, keys in self.goals if kind == "trace" for name in keys.get("touch", ())}
        faults += [f"contact: {' and '.join(pair)}" for pair in result.contacts or () if not touched & set(pair)]
        if not result.success:
            faults.append(f"unfinished: {result.failure} ({unmet})" if unmet else f"false failure: {result.failure}")
        return faults + self.mishaps()

    def unmet(self):
        """What keeps the goals from holding, or None."""
        tick = 0
        for number, stage in enumerate(self.stages, 1):
            tick = self._stage_end(stage, tick, is_last=number == len(self.stages))
            if isinstance(tick, str):
                return f"stage {number}: {tick}"
        return next(filter(None, (self._fault(*goal, -1) for goal in self._lasting_goals())), None)

    def _fault(self, kind, keys, tick):
        scene = Scene(self.solids, self.history, tick)
        if kind in ("stack", "put", "inside", "at", "hung"):
            for name in subjects(keys):
                if scene.holders(name):
                    return f"{name} is still held"
        return getattr(resting_goals, "opened" if kind == "open" else kind)(scene, **keys)

    def _stage_end(self, stage, start, is_last):
        """The first tick at which its goals have held together, or else what is wrong."""
        resting, earliest = [], start
        for kind, keys in stage:
            if kind == "struck":
                done = self._blow(keys, start)
            elif kind in ("visit", "trace"):
                done = getattr(path_goals, kind)(self.history, start, **keys)
            else:
                resting.append((kind, keys))
                continue
            if isinstance(done, str):
                return done
            earliest = max(earliest, done)
        last = len(self.history) - 1
        for tick in [last] if is_last else range(earliest, last + 1):
            fault = next(filter(None, (self._fault(*goal, tick) for goal in resting)), None)
            if fault is None:
                return tick
        return fault

    def _blow(self, keys, start):
        """A head that lies on the object as the stage begins has yet to strike."""
        was_clear = False
        for tick in range(start, len(self.history)):
            if self._fault("struck", keys, tick):
                was_clear = True
            elif was_clear:
                return tick
        return f"{keys['object']} was not struck"

    def _lasting_goals(self):
        """What is left of each goal once later stages have freed the objects that they name."""
        freed = set()
        for stage in reversed(self.stages):
            for kind, keys in stage:
                names = subjects(keys)
                kept = [name for name in names if name not in freed]
                if kind == "stack" and kept != names:
                    lowest = min(index for index, name in enumerate(names) if name in freed)
                    kept = names[:lowest] if keys.get("ordered") else []
                if kept and kind != "struck":
                    yield kind, {**keys, "objects": kept} if "objects" in keys else keys
            freed.update(name for _, keys in stage for name in subjects(keys))

    def mishaps(self):
        """What befell any object, whether a goal names it or not."""
        return [fault for name in self.history.poses for fault in self._mishaps_of(name)]

    def _mishaps_of(self, name):
        solid, X, carried = self.solids[name], self.history.poses[name], self.history.carried[name]
        own = [(kind, keys) for kind, keys in self.goals if name in subjects(keys)]
        allowed = max([LONGEST_FALL] + [keys.get("drop", 0) for _, keys in own])
        centres = X[:, :3, :3] @ solid.middle + X[:, :3, 3]
        fall = _longest_fall(centres[:, 2], carried)
        if fall > allowed + FALL_SLACK:
            yield f"dropped: {name} fell {fall * 1000:.0f} mm"

        may_tumble = allowed > LONGEST_FALL or "sphere" in solid.entry or "joint" in solid.entry
        turned = [keys for kind, keys in own if kind == "at" and ("xyzw" in keys or "yaw_deg" in keys)]
        if not may_tumble and not any(kind == "hung" for kind, _ in own):
            tilt = solid.tilt_deg(X[-1], pose_of(turned[-1]) if turned else None)
            if tilt > TOPPLED_DEG and not (turned and turned[-1].get("symmetric")):
                yield f"toppled: {name} is tilted by {tilt:.0f}°"

        shove = np.linalg.norm(centres[-1] - centres[0])
        if not own and not carried.any() and shove > LONGEST_SHOVE:
            yield f"shoved: {name} moved {shove * 1000:.0f} mm"

        may_keep = any(kind == "held" for kind, _ in own) or any(keys.get("tool") == name for _, keys in self.goals)
        if self.history.holders[name][-1] and not may_keep:
            yield f"kept: {name} is still in a hand"


def _longest_fall(heights, carried):
    """The most height that was lost at a stretch while nothing carried it."""
    longest, highest = 0.0, heights[0]
    for height, is_carried in zip(heights.tolist(), carried.tolist(), strict=True):
        highest = height if is_carried else max(highest, height)
        longest = max(longest, highest - height)
    return longest

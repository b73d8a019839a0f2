"""What truly happened in a run, read from MuJoCo after each tick."""

from contextlib import contextmanager
from dataclasses import dataclass
from unittest import mock

import mujoco
import numpy as np

from duomind_core.backends.mujoco import MujocoBackend
from validation.jobs.solids import pose_of

TICK = 0.02


@dataclass
class History:
    """Each array has a row for each tick."""

    poses: dict  # X_world_object by name
    tools: dict  # X_world_tool by arm
    holders: dict  # how many arms grip the object
    carried: dict  # whether it is gripped, or touches something that is carried

    def __len__(self):
        return len(next(iter(self.tools.values())))


class Recorder:
    def __init__(self, cell):
        self.cell, self.ticks = cell, []

    def _find_bodies(self, model):
        self.objects = [model.body(f"object{index}").id for index in range(len(self.cell.get("objects", {})))]
        self.tools = [model.body(f"arm{index}/tool").id for index in range(len(self.cell["arms"]))]
        self.body_of_geom = model.geom_bodyid.copy()
        self.arm_of, self.object_of = {}, {body: index for index, body in enumerate(self.objects)}
        for body in range(1, model.nbody):
            prefix, slash, _ = model.body(body).name.partition("/")
            parent = model.body_parentid[body]
            if slash and prefix.startswith("arm"):
                self.arm_of[body] = int(prefix[3:])
            elif parent in self.arm_of:
                self.arm_of[body] = self.arm_of[parent]
        self.is_weld = model.eq_type == mujoco.mjtEq.mjEQ_WELD

    def add(self, model, data):
        if not self.ticks:
            self._find_bodies(model)
        bodies, active = self.objects + self.tools, self.is_weld & data.eq_active.astype(bool)
        welds = list(zip(model.eq_obj1id[active].tolist(), model.eq_obj2id[active].tolist(), strict=True))
        touching = self.body_of_geom[data.contact.geom[data.contact.efc_address >= 0]]
        self.ticks.append((data.xpos[bodies], data.xmat[bodies], set(map(tuple, touching.tolist())), welds))

    def _grips(self, touching, welds):
        """Two bodies of one arm on an object are a grip, and so is the weld of a cup."""
        links, neighbours = {}, []
        for pair in (*touching, *welds):
            for body, other in (pair, pair[::-1]):
                if body in self.object_of and other in self.arm_of:
                    seen = links.setdefault((self.object_of[body], self.arm_of[other]), set())
                    seen.update((other, "seal") if pair in welds else (other,))
                elif body in self.object_of and other in self.object_of:
                    neighbours.append((self.object_of[body], self.object_of[other]))
        holders = np.zeros(len(self.objects), int)
        for (index, _), seen in links.items():
            holders[index] += len(seen) >= 2
        carried = set(np.flatnonzero(holders).tolist())
        while more := {first for first, second in neighbours if second in carried} - carried:
            carried |= more
        return holders, [index in carried for index in range(len(self.objects))]

    def history(self):
        """None if nothing was simulated."""
        if not self.ticks:
            return None
        objects, arms = self.cell.get("objects", {}), self.cell["arms"]
        X = np.tile(np.eye(4), (len(self.ticks), len(objects) + len(arms), 1, 1))
        X[..., :3, 3] = [tick[0] for tick in self.ticks]
        X[..., :3, :3] = np.reshape([tick[1] for tick in self.ticks], X[..., :3, :3].shape)
        holders, carried = map(np.array, zip(*(self._grips(*tick[2:]) for tick in self.ticks), strict=True))
        for index, (name, entry) in enumerate(objects.items()):
            # No page promises how the simulator names or places an object's body.
            if "joint" not in entry and not np.allclose(X[0, index], pose_of(entry), atol=0.005):
                raise RuntimeError(f"the simulator's body object{index} does not start where {name!r} does")
        return History(
            poses={name: X[:, index] for index, name in enumerate(objects)},
            tools={name: X[:, len(objects) + index] for index, name in enumerate(arms)},
            holders={name: holders[:, index] for index, name in enumerate(objects)},
            carried={name: carried[:, index] for index, name in enumerate(objects)},
        )


@contextmanager
def recording(cell):
    """Wraps the class, not an instance, so that it also sees the back ends that are built on the MuJoCo one."""
    recorder, advance = Recorder(cell), MujocoBackend.advance

    def advance_and_record(backend, *args, **keywords):
        result = advance(backend, *args, **keywords)
        recorder.add(backend.model, backend.data)
        return result

    with mock.patch.object(MujocoBackend, "advance", advance_and_record):
        yield recorder

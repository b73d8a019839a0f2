"""A job as a policy sees it: a prompt, what that names, and when the measured state says that it is done."""

from math import dist

from numpy.linalg import inv

from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import MotionError
from duomind_core.execution.jobs import Job
from duomind_core.planning import instructions as told
from duomind_core.planning.goals.stacking import STACK_TOLERANCE
from duomind_core.planning.gripper import hands
from duomind_core.planning.surfaces import beside, open_column
from duomind_core.policies.contact import named_in
from duomind_core.runtime.live_cell import TICK, LiveCell

LIFTED = 0.03  # m
_CLEAR = 0.01  # between an object that has been let go and the fingertips [m]
_SETTLING_SECONDS = 1.0


class PolicyTask:
    """An `Act`, which lasts for its time, counted from when the arm first has a chunk for its prompt."""

    def __init__(self, live: LiveCell, job: Job) -> None:
        self.job = job
        self.prompt = str(job.instruction)
        self.seconds = 0.0
        self._live = live

    def named(self) -> list[str]:
        assert isinstance(self.job.instruction, told.Act)
        return [*named_in(self.prompt, self._live.cell), *self.job.instruction.touch]

    def is_done(self) -> bool:
        """Raises MotionError if it has failed."""
        assert isinstance(self.job.instruction, told.Act)
        return self.seconds >= self.job.instruction.seconds - TICK / 2


class _Picking(PolicyTask):
    def __init__(self, live: LiveCell, job: Job, name: str) -> None:
        super().__init__(live, job)
        self._name, self._grasped_at = name, live.state.centres[name][2]

    def named(self) -> list[str]:
        return [self._name]

    def is_done(self) -> bool:
        height = self._live.state.centres[self._name][2]
        load = self._live.controller.load(self.job.arm)
        if load is None or load[0] != self._name:
            self._grasped_at = height
        return height - self._grasped_at >= LIFTED


class _Placing(PolicyTask):
    def __init__(self, live: LiveCell, job: Job, place: told.Place | told.PlaceRelative) -> None:
        super().__init__(live, job)
        if (load := live.controller.load(job.arm)) is None:
            raise MotionError("it holds nothing")
        self._name = job.object = load[0]
        self._released_at: float | None = None
        scene = live.state.scene()
        self._anchors = [place.anchor] if isinstance(place, told.PlaceRelative) else []
        self._onto = place.onto if isinstance(place, told.Place) else None
        self._xy = place.xy if isinstance(place, told.Place) else beside(scene, load[0], place.anchor, place.relation)

    def named(self) -> list[str]:
        column = open_column(self._live.state.scene(), self._xy, [self.job.arm], [self._name])
        return [self._name, *self._anchors, *([self._onto] if self._onto else column[-1:])]

    def is_done(self) -> bool:
        if self._live.controller.load(self.job.arm):
            self._released_at = None
            return False
        if self._released_at is None:
            self._released_at = self.seconds
        scene, name = self._live.state.scene(), self._name
        miss, support = dist(scene.xy(name), self._xy), scene.support(name)
        if (
            miss <= STACK_TOLERANCE
            and support
            and (self._onto is None or scene.rests_on(name, self._onto))
            and scene.bottom(name) - scene.level_at(support, name, scene.xy(name)) <= CONTACT
        ):
            return self._fingers_are_clear(scene)
        if self.seconds - self._released_at > _SETTLING_SECONDS:
            raise MotionError(f"the policy let go of {name}, which now lies {miss * 1e3:.0f} mm from there")
        return False

    def _fingers_are_clear(self, scene: SceneState) -> bool:
        hand = hands(scene.cell)[self.job.arm]
        x, y, z = (self._live.state.tools[self.job.arm] @ inv(hand.X_tcp_tool))[:3, 3]
        above = z - hand.length - scene.top(self._name)
        return bool(max(above, scene.distances_to(self._name, (x, y)) - hand.gripper.stroke) > _CLEAR)


def make_task(live: LiveCell, job: Job) -> PolicyTask:
    match job.instruction:
        case told.Pick(name):
            return _Picking(live, job, name)
        case told.Place() | told.PlaceRelative() as place:
            return _Placing(live, job, place)
    return PolicyTask(live, job)

"""What a script does alike with a `Workcell` and a `Connection`: look up arms, and wait for their actions."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from threading import RLock
from typing import Any, Self

from numpy.typing import ArrayLike

from duomind_core.cell.cell import Cell
from duomind_core.cell.object_changes import ObjectEntry
from duomind_core.cell.values import unknown
from duomind_core.errors import CancelledError, DuoMindError, InputError, MotionError
from duomind_core.runtime.point_clouds import CloudSummary
from duomind_core.runtime.steppable import Steppable
from duomind_core.workcell.action import Action, ActionStatus
from duomind_core.workcell.arm import Arm

_PRUNING_PERIOD = 64


class BaseWorkcell(Steppable):
    """A cell's arms by name, and the actions whose outcome the script has not yet seen."""

    _EXCUSED: tuple[type[DuoMindError], ...] = ()  # errors that only a wait for that very action raises

    def __init__(self, arms: Iterable[Arm]) -> None:
        self._arms = {arm.name: arm for arm in arms}
        self._unseen: list[Action] = []
        self._actions_lock = RLock()

    @property
    @abstractmethod
    def cell(self) -> Cell:
        """The cell with the objects that it has now."""

    def __getitem__(self, name: str) -> Arm:
        """The arm of that name. Raises InputError if there is none."""
        if name not in tuple(self._arms):
            raise InputError(unknown("arm", str(name), self._arms))
        return self._arms[name]

    def __iter__(self) -> Iterator[Arm]:
        """The arms, in the cell file's order."""
        return iter(self._arms.values())

    def wait(self, *actions: Action, timeout: float | None = None) -> None:
        """Runs the cell until some actions are done, and raises the first one's error.

        Args:
            actions: By default, all that nobody has waited for or cancelled.
            timeout: In seconds of the cell's time.

        Raises:
            MotionError: The time has run out, and the actions go on. Or an action has failed, as an arm's last move
                does if the arm has been moved off its goal and cannot go back.
            FaultError: The cell has been stopped.
            InputError: An argument is no action of this workcell.
        """
        for action in actions:
            if not isinstance(action, Action) or action._workcell is not self:
                raise InputError(f"wait takes what an arm's methods return, one to an argument, not {action!r}")
        awaited, excused = (list(actions), ()) if actions else (self._outstanding(), self._EXCUSED)
        errors: list[DuoMindError] = []

        def are_done() -> bool:
            with self._actions_lock:
                if not all(action._status().done for action in awaited):
                    return False
                errors.extend(filter(None, (action._status().error for action in awaited)))  # before the next tick
                return True

        if not self.run_until(are_done, timeout):
            pending = [action for action in awaited if not action._status().done]
            raise MotionError(f"still not done after {timeout:g} s: {', '.join(map(repr, pending))}")
        with self._actions_lock:
            self._unseen = [action for action in self._unseen if action not in awaited]
        for error in errors:
            if not isinstance(error, excused):
                raise error

    @abstractmethod
    def achieve(self, *goals: Mapping[str, Any] | str) -> Action:
        """Works toward goals. It may be called at any time: they are planned after all that was asked for before.

        Args:
            goals: Written as in a cell file, such as `{"open": "drawer"}`.

        Returns:
            One action, which is done once the goals have been seen to hold. After a failure it plans again.

        Raises:
            CellError: A goal is malformed, or cannot be reached.
        """

    @abstractmethod
    def add_object(self, name: str, entry: ObjectEntry) -> None:
        """Adds an object, also while arms work. The guard has it from the next tick on.

        Planned moves that would run into it are planned afresh. It appears in a simulator that can add objects.
        Elsewhere it is believed to lie there until /tf shows it.

        Args:
            name: One that the cell does not use now.
            entry: What a cell file has under `objects` for it. A mesh's path starts from the working directory.

        Raises:
            InputError: The entry is malformed, or the object would overlap an arm, the space that an arm needs to
                stop, a fixture or another object. Nothing has changed.
        """

    @abstractmethod
    def remove_object(self, name: str) -> None:
        """Takes the object `name` out of the cell and its goals. Queued actions that name it fail.

        Raises:
            InputError: The name is unknown, an arm holds the object, or another rests on it or is joined to it.
                Nothing has changed.
        """

    @abstractmethod
    def set_object_pose(self, name: str, X_world: ArrayLike, *, age: float | None = None) -> None:
        """Says where your own perception sees an object. The planner, the guard and `state` use that from now on.

        A stream of noisy poses is filtered. A simulator that shows its objects' true poses puts the object there,
        unless an arm holds it. docs/object-poses.md is the manual.

        Args:
            name: One of the cell's objects.
            X_world: The 4x4 pose of its centre, or of a mesh's own origin [m].
            age: How long ago it was seen there [s], up to 5. By default, at some time in the last 0.2 s.

        Raises:
            InputError: The name is unknown, or the pose or the age is malformed.
        """

    @abstractmethod
    def set_obstacle_points(
        self, points: ArrayLike, *, source: str = "points", age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        """Makes what a sensor sees an obstacle, less the arms, their loads and all that is in the cell file.

        It returns once the guard has the cloud, and holds up no tick meanwhile. docs/point-clouds.md is the manual.

        Args:
            points: (N, 3) in the world [m]. NaN and those out of reach are dropped. An empty list clears.
            source: A name. The points replace that source's last ones, and add to those of others.
            age: How long ago they were taken [s], up to 0.9. By default, at some time in the last 0.2 s.
            max_age: The cell stops with a fault unless the source sends again within this time [s].

        Returns:
            How many points were dropped and why, and how many voxels are left.

        Raises:
            InputError: An argument is malformed or too large. The last cloud stays.
        """

    @abstractmethod
    def set_obstacle_depth(
        self, camera: str, image: ArrayLike, *, age: float | None = None, max_age: float | None = None
    ) -> CloudSummary:
        """As `set_obstacle_points`, for a depth image. What the camera saw before, and cannot see now, is kept.

        Args:
            camera: One in the cell file, which gives the lens and the pose. Its name is the cloud's source.
            image: (height, width) depths along its z: floats [m] or uint16 [mm]. Zero and NaN are unknown.
            age, max_age: As in `set_obstacle_points`. A camera on a moving wrist needs an exact `age`.
        """

    @abstractmethod
    def close(self) -> None:
        """Ends the script's use of the cell."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _outstanding(self) -> list[Action]:
        """What a wait without arguments covers."""
        self._forget(lambda status: isinstance(status.error, CancelledError))
        return list(self._unseen)

    def _track(self, action: Action) -> Action:
        """Keeps the action until it has succeeded or been waited for, so that no failure goes unseen."""
        if len(self._unseen) % _PRUNING_PERIOD == 0:
            self._forget(lambda status: status.is_final and not status.error)
        with self._actions_lock:
            self._unseen.append(action)
        return action

    def _forget(self, is_seen: Callable[[ActionStatus], bool]) -> None:
        with self._tick_lock, self._actions_lock:
            self._unseen = [action for action in self._unseen if not is_seen(action._status())]

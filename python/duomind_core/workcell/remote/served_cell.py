"""What a server needs of the workcell that it serves."""

from typing import Any, Protocol

from numpy.typing import ArrayLike

from duomind_core.cell.cell import Cell
from duomind_core.execution.dispatcher import Dispatcher
from duomind_core.runtime.live_cell import LiveCell
from duomind_core.runtime.point_clouds import CloudSummary
from duomind_core.runtime.state import WorkspaceState
from duomind_core.runtime.ticker import TurnLock
from duomind_core.workcell.arm import Arm


class ServedCell(Protocol):
    """A `Workcell`, which this package cannot import since `Workcell.connect` imports it."""

    cell: Cell
    live: LiveCell
    dispatcher: Dispatcher
    lock: TurnLock
    summary: dict[str, Any]

    @property
    def state(self) -> WorkspaceState: ...
    @property
    def time(self) -> float: ...
    def __getitem__(self, name: str) -> Arm: ...
    def tick(self) -> None: ...
    def wait(self) -> None: ...
    def find(self, *names: str) -> None: ...
    def set_object_pose(self, name: str, X_world: ArrayLike, *, age: float | None) -> None: ...
    def set_obstacle_points(
        self, points: ArrayLike, *, source: str, age: float | None, max_age: float | None
    ) -> CloudSummary: ...
    def set_obstacle_depth(
        self, camera: str, image: ArrayLike, *, age: float | None, max_age: float | None
    ) -> CloudSummary: ...
    def stop(self) -> None: ...
    def recover(self) -> None: ...
    def come_to_rest(self) -> None: ...

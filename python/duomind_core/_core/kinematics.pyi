from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from duomind_core.arrays import Array
from duomind_core.cell.joint import Joint

class IkSolution(NamedTuple):
    # Past q, a bool and two floats for one target, and an array of each for a batch.
    q: Array
    solved: Any
    position_error: Any
    rotation_error: Any

class Robot:
    """The kinematics of a serial arm."""

    def __init__(self, joints: Sequence[Joint], X_last_tool: ArrayLike, ready: ArrayLike) -> None: ...
    def fk(self, q: ArrayLike) -> Array: ...
    def joint_poses(self, q: ArrayLike) -> Array: ...
    def jacobian(self, q: ArrayLike) -> Array: ...
    def ik_step(self, q: ArrayLike, X: ArrayLike) -> Array: ...
    def ik(self, X: ArrayLike, seed: ArrayLike | None = None) -> IkSolution: ...

def checked_pose(X: ArrayLike, name: str) -> Array: ...

from collections.abc import Iterable, Sequence

from numpy.typing import ArrayLike

from duomind_core.arrays import Array

from .control import Controller

class CloudSettings:
    def __init__(self, *, voxel: float, padding: float, min_points: int) -> None: ...

class KnownGeometry:
    def __init__(self, controller: Controller, start: int, end: int, object_poses: Iterable[Array]) -> None: ...

class PointCloud:
    def __len__(self) -> int: ...
    @property
    def centres(self) -> Array: ...

class FilteredCloud:
    @property
    def cloud(self) -> PointCloud: ...
    @property
    def points(self) -> int: ...
    @property
    def far(self) -> int: ...
    @property
    def known(self) -> int: ...
    @property
    def strays(self) -> int: ...

def filter_points(points: ArrayLike, known: KnownGeometry, settings: CloudSettings) -> FilteredCloud: ...
def filter_depth(
    depths: ArrayLike,
    lens: Sequence[float],
    X_world_camera: ArrayLike,
    earlier: PointCloud | None,
    known: KnownGeometry,
    settings: CloudSettings,
) -> FilteredCloud: ...
def set_clouds(controller: Controller, clouds: Sequence[PointCloud]) -> None: ...

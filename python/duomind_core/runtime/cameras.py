"""What one arm may see: the whole cell, and the view from its own wrist."""

from duomind_core.arrays import Image
from duomind_core.backends.protocol import Backend, CameraBackend
from duomind_core.cell.cell import Cell
from duomind_core.cell.values import unknown
from duomind_core.errors import BackendError, InputError

Size = tuple[int, int]  # width, height


class Cameras:
    """Nothing is loaded until the first capture. Call it between ticks, so that both frames show one instant."""

    def __init__(
        self, cell: Cell, backend: Backend, *, global_size: Size = (512, 384), wrist_size: Size = (128, 128)
    ) -> None:
        if not isinstance(backend, CameraBackend):
            raise BackendError(f"{type(backend).__name__} has no cameras: it needs a method image(arm, width, height)")
        for size in (global_size, wrist_size):
            if len(size) != 2 or not all(isinstance(side, int) and side > 0 for side in size):
                raise InputError(f"a camera's size must be (width, height) in whole pixels, got {size}")
        self._arms, self._backend = cell.arms, backend
        self._global_size, self._wrist_size = global_size, wrist_size

    def capture(self, arm: str) -> dict[str, Image]:
        """RGB frames, "global" and "wrist". Arms may share a frame, so copy one before changing it."""
        if arm not in self._arms:
            raise InputError(unknown("arm", arm, self._arms))
        return {"global": self._frame(None, *self._global_size), "wrist": self._frame(arm, *self._wrist_size)}

    def _frame(self, arm: str | None, width: int, height: int) -> Image:
        frame = self._backend.image(arm, width, height)
        if frame.shape != (height, width, 3) or frame.dtype != "uint8":
            raise BackendError(f"expected a uint8 frame of {(height, width, 3)}, got {frame.dtype} {frame.shape}")
        return frame

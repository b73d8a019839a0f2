"""What an FR3's motors have to move, and what they can give."""

import numpy as np

from duomind_core import _core
from duomind_core.cell import fr3
from duomind_core.cell.schema import ToolSpec

# The rest is left to the robot's own controller, to correct errors with.
_USABLE_TORQUE = 0.92


def fr3_drives(tool: ToolSpec | None) -> list[_core.Drive]:
    links: list[list[tuple[float, tuple[float, ...], tuple[float, ...]]]] = [[part] for part in fr3.INERTIAS]
    if tool:
        centres = [shape.xyz for shape in tool.shapes] or [tool.xyz]
        volumes = np.array([float(np.prod(shape.half_extents)) for shape in tool.shapes] or [1.0])
        for centre, mass in zip(centres, tool.mass * volumes / volumes.sum(), strict=True):
            x, y, z, _ = fr3.X_LINK7_HAND @ fr3.X_HAND_TCP @ (*centre, 1.0)
            links[-1].append((mass, (x, y, z), (0.0,) * 6))
    return [
        _core.Drive(parts, rotor=rotor, torque=_USABLE_TORQUE * torque - friction)
        for parts, rotor, torque, friction in zip(links, fr3.ROTOR_INERTIA, fr3.MAX_TORQUE, fr3.FRICTION, strict=True)
    ]

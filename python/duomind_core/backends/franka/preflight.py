"""Connects to an FR3 and says whether it is fit to drive. Nothing here moves a robot or changes its settings."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import NamedTuple

from duomind_core.backends.franka.driver import Driver, DriverError
from duomind_core.backends.franka.hand import Gripper
from duomind_core.cell import fr3
from duomind_core.cell.schema import ToolSpec
from duomind_core.errors import BackendError

_HAND_MASS = 0.73  # kg, as Desk has it
_SAME_MASS = 0.2  # kg
_LIMIT_TOLERANCE = 0.1  # rad past a limit, from which the controller can still bring a joint back
_WATCHMAN = "delete the safety rules in Watchman that rule out FCI"
_MODE_PROBLEMS = {
    "Guiding": "it is being guided by hand: let go of it, and switch to Execution in Desk",
    "UserStopped": f"it is stopped: release its user stop, unlock its joints in Desk, or {_WATCHMAN}",
    "Other": "it is not ready: in Desk, unlock the joints and activate FCI",
    "Move": "another program is moving it",
    "AutomaticErrorRecovery": "it is recovering from an error: try again",
}


@dataclass(frozen=True, slots=True)
class RobotReport:
    """What one address answered. It is fit to drive if there are no `problems`; each of those says how to fix it."""

    address: str
    problems: tuple[str, ...] = ()
    compatible: bool | None = None  # whether it speaks the driver's protocol; None if it did not answer
    server_version: int | None = None  # given only when it is not the driver's own
    mode: str | None = None  # Idle, Move, Guiding, Reflex, UserStopped, AutomaticErrorRecovery or Other
    errors: tuple[str, ...] = ()  # of a reflex that is still to be cleared, which is no problem
    joints: tuple[float, ...] = ()
    width: float | None = None
    payload: float | None = None  # the end effector and load that the robot believes it carries [kg]


class RobotState(NamedTuple):
    mode: str
    errors: tuple[str, ...]
    model: str  # empty if libfranka is too old to ask
    end_effector_mass: float
    total_mass: float
    positions: tuple[float, ...]
    velocities: tuple[float, ...]


def read_state(driver: Driver, address: str, *, index: int = 0, realtime: bool = False) -> RobotState:
    """Connects the driver's arm `index` to a robot. Raises DriverError."""
    mode, errors, model, *numbers = driver.call("connect", index, address, int(realtime))
    end_effector, total, *joints = map(float, numbers)
    names = tuple(re.findall(r"\w+", errors))
    return RobotState(mode, names, model, end_effector, total, tuple(joints[:7]), tuple(joints[7:]))


def inspect_robot(address: str, tool: ToolSpec | None = None) -> RobotReport:
    """Reports one robot's protocol version and state, and disconnects. A robot that fails is a report, not an error.

    A robot serves one program at a time. `tool` is what the cell mounts on its hand.
    """
    with ExitStack() as opened:
        return connect(opened.enter_context(closing(Driver())), address, tool, opened)[0]


def connect(
    driver: Driver, address: str, tool: ToolSpec | None, opened: ExitStack, *, index: int = 0, realtime: bool = False
) -> tuple[RobotReport, Gripper | None]:
    """The report, and the hand if it answers. That is closed with `opened`."""
    try:
        state = read_state(driver, address, index=index, realtime=realtime)
    except DriverError as error:
        return _refusal(address, error), None
    problems = list(_problems(state, tool.mass if tool else 0.0))
    gripper = width = None
    try:
        gripper = opened.enter_context(closing(Gripper(address)))
        width, max_width = gripper.read()
        if abs(max_width - fr3.MAX_WIDTH) > 0.005:
            problems.append(f"its hand opens to {max_width * 1e3:.0f} mm, not 80: home it in Desk")
    except DriverError as error:
        problems.append(f"its Franka Hand does not answer ({error}): select and power the hand in Desk")
    found = state.mode, state.errors, state.positions, width, state.total_mass
    return RobotReport(address, tuple(problems), True, None, *found), gripper


def refuse_problems(reports: dict[str, RobotReport]) -> None:
    lines = [f"{arm} ({report.address}): {problem}" for arm, report in reports.items() for problem in report.problems]
    if lines:
        raise BackendError(". ".join(lines))


def joints_out_of_range(positions: Iterable[float]) -> Iterator[str]:
    """From system 5.9 on, a robot can be guided beyond the limits that we plan in."""
    for number, (joint, position) in enumerate(zip(fr3.JOINTS, positions, strict=True), start=1):
        if not joint.lower - _LIMIT_TOLERANCE <= position <= joint.upper + _LIMIT_TOLERANCE:
            yield (
                f"joint {number} is at {position:.2f} rad, outside {joint.lower:.2f} to {joint.upper:.2f}: "
                "guide it back by hand"
            )


def advice(cause: str) -> str | None:
    """What to do about a command that the robot refused, if libfranka's message shows why."""
    if "safety function" in cause:
        return _WATCHMAN
    if mode := re.search(r'mode \("([^"]+)"\)', cause):
        problems = _MODE_PROBLEMS | {"Reflex": "it was stopped by a reflex: clear that in Desk"}
        return next((text for name, text in problems.items() if name.lower() == mode[1].replace(" ", "").lower()), None)
    return None


def _problems(state: RobotState, tool_mass: float) -> Iterator[str]:
    if state.mode in _MODE_PROBLEMS:
        yield _MODE_PROBLEMS[state.mode]
    if state.model and "fr3" not in state.model:
        yield f"it is a {state.model!r}, and only the FR3's limits and shapes are known"
        return
    yield from joints_out_of_range(state.positions)
    if abs(state.end_effector_mass - _HAND_MASS - tool_mass) > _SAME_MASS:
        yield (
            f"Desk gives its end effector {state.end_effector_mass:.2f} kg, but the hand and the cell's `tool.mass` "
            f"make {_HAND_MASS + tool_mass:.2f} kg: correct the one that is wrong"
        )


def _refusal(address: str, error: DriverError) -> RobotReport:
    if error.kind == "version":
        theirs, ours = error.values
        problem = (
            f"it speaks protocol {theirs}, and the driver speaks {ours}: install the libfranka for its system version, "
            "and run `python scripts/install_franka_driver.py --libfranka PREFIX`"
        )
        return RobotReport(address, (problem,), compatible=False, server_version=int(theirs))
    if error.kind == "realtime":
        return RobotReport(address, (f"{error} Boot a PREEMPT_RT kernel, and give this user an rtprio limit of 99",))
    fix = advice(str(error)) or f"check the address and the cable, activate FCI in Desk, and {_WATCHMAN}"
    return RobotReport(address, (f"cannot connect ({error}): {fix}",))

"""Connects to an FR3 and says whether it is fit to drive. Nothing here moves an arm or its fingers."""

import re
from dataclasses import dataclass
from typing import Any

from duomind_core.backends.threads import in_thread
from duomind_core.cell import fr3
from duomind_core.errors import BackendError, require

with require("franka", "driving an FR3"):
    import franky as franky

# All that franky raises: its own errors, and the C++ library's as pybind11 translates them.
FRANKY_ERRORS = (
    *(getattr(franky, name) for name in dir(franky) if name.endswith("Exception")),
    RuntimeError,
    ValueError,
)
CONNECT_SECONDS = 10.0
_HEADROOM = 0.9  # Robots report in single precision, so a command that is planned at a limit may pass it.
_WHEELS = "https://timschneider42.github.io/franky/whl/by-robot-server-version"
_MODE_PROBLEMS = {
    "Guiding": "it is being guided by hand: let go of it, and switch to Execution in Desk",
    "UserStopped": "its user stop is pressed: release it",
    "Other": "it is not ready: in Desk, unlock the joints and activate FCI",
    "Move": "another program is moving it",
    "AutomaticErrorRecovery": "it is recovering from an error: try again",
}


@dataclass(frozen=True, slots=True)
class RobotReport:
    """What one address answered. It is fit to drive if there are no `problems`; each of those says how to fix it."""

    address: str
    problems: tuple[str, ...] = ()
    compatible: bool | None = None  # whether it speaks the installed franky's protocol; None if it did not answer
    server_version: int | None = None  # libfranka tells the number only when it is not its own
    mode: str | None = None  # Idle, Move, Guiding, Reflex, UserStopped, AutomaticErrorRecovery or Other
    errors: tuple[str, ...] = ()  # of a reflex that is still to be cleared, which is no problem
    joints: tuple[float, ...] = ()
    width: float | None = None
    payload: float | None = None  # the end effector and load that the robot believes it carries [kg]


@dataclass(frozen=True, slots=True)
class RobotSettings:
    realtime: bool = True  # refuse a kernel or a user without real-time scheduling
    reflex_torque: float = 20.0  # Nm
    reflex_force: float = 30.0  # N


def inspect_robot(address: str) -> RobotReport:
    """Reports one robot's protocol version and state, and disconnects. A robot that fails is a report, not an error.

    It takes at most `CONNECT_SECONDS`. A robot serves one program at a time, and franky sets its collision thresholds
    on connecting.
    """
    return connect(address, RobotSettings(realtime=False))[0]


def connect(address: str, settings: RobotSettings) -> tuple[RobotReport, Any, Any]:
    """The report, and franky's `Robot` and `Gripper` if there are no problems."""
    try:
        return in_thread(lambda: _connect(address, settings)).result(CONNECT_SECONDS)
    except TimeoutError:
        problem = f"no answer in {CONNECT_SECONDS:g} s: check the address and the cable to the control unit"
        return RobotReport(address, (problem,)), None, None


def open_robot(address: str, settings: RobotSettings) -> Any:
    """libfranka gives the calling thread the top real-time priority, so call it through `in_thread`."""
    robot = franky.Robot(
        address,
        default_torque_threshold=settings.reflex_torque,
        default_force_threshold=settings.reflex_force,
        realtime_config=franky.RealtimeConfig.Enforce if settings.realtime else franky.RealtimeConfig.Ignore,
    )
    # franky starts with the Panda's limits, and refuses any above them.
    for limit, ours in (
        (robot.joint_velocity_limit, [joint.max_speed for joint in fr3.JOINTS]),
        (robot.joint_acceleration_limit, [_HEADROOM * joint.max_acceleration for joint in fr3.JOINTS]),
        (robot.joint_jerk_limit, [_HEADROOM * joint.max_jerk for joint in fr3.JOINTS]),
    ):
        limit.set(list(map(min, ours, limit.max)))
    return robot


def refuse_problems(reports: dict[str, RobotReport]) -> None:
    lines = [f"{arm} ({report.address}): {problem}" for arm, report in reports.items() for problem in report.problems]
    if lines:
        raise BackendError(". ".join(lines))


def _connect(address: str, settings: RobotSettings) -> tuple[RobotReport, Any, Any]:
    try:
        robot = open_robot(address, settings)
        state = robot.state
    except FRANKY_ERRORS as error:
        return _refusal(address, error), None, None
    problems = [_MODE_PROBLEMS[mode]] if (mode := state.robot_mode.name) in _MODE_PROBLEMS else []
    # Wheels for older protocols do not fetch the robot's model.
    if (model := re.search(r'<robot\s+name="([^"]*)"', getattr(robot, "model_urdf", ""))) and "fr3" not in model[1]:
        problems.append(f"it is a {model[1]!r}, and only the FR3's limits and shapes are known")
    gripper = width = None
    try:
        gripper = franky.Gripper(address)
        hand = gripper.state
        width = hand.width
        if abs(hand.max_width - fr3.MAX_WIDTH) > 0.005:
            problems.append(f"its hand opens to {hand.max_width * 1e3:.0f} mm, not 80: home it in Desk")
    except FRANKY_ERRORS as error:
        problems.append(f"its Franka Hand does not answer ({error}): select and power the hand in Desk")
    errors = tuple(re.findall(r"\w+", repr(state.current_errors)))
    joints = tuple(state.q.tolist())
    report = RobotReport(address, tuple(problems), True, None, mode, errors, joints, width, state.m_total)
    return (report, None, None) if problems else (report, robot, gripper)


def _refusal(address: str, error: Exception) -> RobotReport:
    if versions := re.search(r"server version: (\d+), library version: (\d+)", str(error)):
        problem = (
            f"it speaks protocol {versions[1]}, and the installed franky speaks {versions[2]}: pip install "
            f"--force-reinstall --no-deps 'franky-control>=2,<3' --index-url {_WHEELS}/{versions[1]}/"
        )
        return RobotReport(address, (problem,), compatible=False, server_version=int(versions[1]))
    if isinstance(error, franky.RealtimeException):
        return RobotReport(address, (f"{error} Boot a PREEMPT_RT kernel, and give this user an rtprio limit of 99",))
    return RobotReport(address, (f"cannot connect ({error}): check the address, and that FCI is active in Desk",))

"""FR3s on loopback for the real driver: franky-sim's protocol servers, in a process of their own.

Behind them stands franky-sim's physics, or an ideal arm that is cheap enough to keep 1 kHz. Added here is what
franky-sim lacks: reflexes, other versions, a slow or stuck hand, the rule for missed commands, a joint impedance
controller under velocity commands, a wall to press on, and a log.
"""

import base64
import gc
import json
import os
import select
import socket
import struct
import sys
import time
from collections import deque
from contextlib import suppress

import numpy as np
from franky_sim import FrankaRobotServer, franka_gripper_server, franka_robot_protocol, franka_server
from franky_sim.franka_gripper_protocol import GripperCommandStatus
from franky_sim.franka_robot_protocol import MoveStatus, RobotCommand, RobotMode
from franky_sim.franka_robot_state import FrankaRobotState

MILLISECOND = 1_000_000
CARTESIAN_REFLEX, COMMUNICATION = 7, 25  # their places among the protocol's error flags
MAX_MISSED = 20  # commands in a row, at which an FR3 stops itself
HAND_PERIOD = 100  # ms between the hand's reports
FORCE_AT = slice(4 * 215, 4 * 218)  # the bytes of the force in O_F_ext_hat_K
JOINTS_AT = slice(4 * 147, 4 * 182)  # the bytes of q, q_d, dq, dq_d and ddq_d in a state
REST = np.zeros(7)
BRAKING = 10.0  # rad/s^2, each joint's limit. libfranka does not say how a robot stops itself.


class IdealRobot:
    """Is always exactly where it is commanded. It offers what franky-sim's servers use of a robot."""

    has_gripper = True
    hand_mass = 0.73
    force = (0, 0, 0)  # that it exerts, along its base's axes
    wall = None  # joints that touch it, the depth that each adds [m/rad], its normal, and its stiffness [N/m]

    def __init__(self, q):
        self.q, self.dq, self.ddq = np.array(q), REST, REST
        self.hand_width = self.hand_goal = 0.08
        self.hand_speed = self.between_fingers = 0.0
        self.settings = {}

    @property
    def state(self):
        q, dq = self.q.tolist(), self.dq.tolist()
        return FrankaRobotState(q=q, q_d=q, dq=dq, dq_d=dq, ddq_d=self.ddq.tolist(), m_ee=self.hand_mass)

    inner_state = state

    def joint_velocity_control(self, dq, has_new_command):
        if has_new_command:
            self.ddq = (dq - self.dq) * 1e3
        self.dq = self.dq + self.ddq * 1e-3  # An FR3 that misses a command keeps its acceleration.

    def joint_position_control(self, q):
        """What franky-sim asks of an arm that nobody controls."""
        self.ddq = np.clip(-self.dq * 1e3, -BRAKING, BRAKING)
        self.dq = self.dq - np.clip(self.dq, -BRAKING * 1e-3, BRAKING * 1e-3)

    def set_hand_goal(self, width, speed, force):
        self.hand_goal, self.hand_speed = width, speed

    def set_load(self, mass, centre, inertia):
        self.settings["load"] = mass, centre, inertia

    def step(self):
        self.q = self.q + self.dq * 1e-3
        if self.wall:
            touching, levers, normal, stiffness = self.wall
            self.force = np.multiply(normal, -stiffness * max((self.q - touching) @ levers, 0))
        reach = self.hand_speed * 1e-3
        self.hand_width += min(max(max(self.hand_goal, self.between_fingers) - self.hand_width, -reach), reach)

    def _set_server(self, server):
        pass


def add_impedance(robot):
    """As libfranka documents, velocities add up to a position `q_d`, which is followed too. franky-sim only damps."""
    damp = robot.joint_velocity_control

    def follow(dq, has_new_command):
        state = robot.state
        q_d = state.q_d + dq * 1e-3
        damp(dq + np.divide(robot.kp, robot.kv) * (state.q_d - np.array(state.q)), has_new_command)
        for name, value in (("q_d", q_d), ("dq_d", dq)):
            robot._tracked_state_components[name].set(robot._BaseRobot__t, value, call_observers=has_new_command)

    robot.joint_velocity_control = follow


class Hand(franka_gripper_server.FrankaGripperServer):
    """As its users report it: each command waits its turn and then a dead time, so a stop interrupts nothing. A blocked
    move never ends, and a grasp while it grips fails."""

    answers = True
    dead_time = 1000  # ms
    now = 0

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.commands, self.waiting, self.idle_since = [], deque(), 0

    def start_move(self, width, *more):
        self._queue("move", width, super().start_move, width, *more)

    def start_grasp(self, width, *more):
        self._queue("grasp", width, self._grasp, width, *more)

    def stop(self, *arguments):
        self._queue("stop", self._robot.hand_width, super().stop, *arguments)

    def reset_state(self):
        self.waiting.clear()
        super().reset_state()

    def _queue(self, kind, width, start, *arguments):
        self.commands.append((self.now, kind, width))
        if self.answers:
            self.waiting.append((self.now, start, arguments))

    def _grasp(self, *arguments):
        if not self._is_grasping:
            return super().start_grasp(*arguments)
        *_, command_id, client = arguments
        kind, status = franka_gripper_server.GripperCommand.kGrasp, GripperCommandStatus.kFail
        return franka_server.BaseCommand.send_response(client, kind, command_id, status, b"", "H", "H")

    def _post_process_commands(self):
        moving = self._pending_command_type == franka_gripper_server.GripperCommand.kMove
        if not moving or abs(self._robot.hand_width - self._goal_width) < 1e-3:
            super()._post_process_commands()
        if self._pending_command_id is not None:
            self.idle_since = self.now
        elif self.waiting and self.now >= max(self.waiting[0][0], self.idle_since) + self.dead_time:
            _, start, arguments = self.waiting.popleft()
            start(*arguments)


class Arm(FrankaRobotServer):
    mode = None  # in place of idle or moving
    version = 10
    silent = False
    commanded = False
    packed_for = None
    motions = 0
    reported = None  # the number of this cycle's state, if one was sent
    losing = 0  # of the next commands
    restarting = False  # its client will soon take control again

    def __init__(self, robot, addresses):
        super().__init__(robot, addresses)
        self.log = []  # a row a millisecond: time, whether a command came, width, joints, commanded velocities
        self.command = REST
        self.missed = deque(maxlen=100)  # of the last commands

    def _bind_children(self, hostname):
        self._FrankaRobotServer__gripper_server = Hand(self.robot, hostname)
        self.gripper_server.init()

    @property
    def robot_state(self):
        state = super().robot_state
        if self.mode is None:
            return state
        flags = [self.mode == RobotMode.kReflex and index == self.error for index in range(41)]
        return state.replace(robot_mode=self.mode, errors=flags, reflex_reason=flags)

    def _get_state_bytes(self):
        """Packing a whole state takes most of a cycle, and of an ideal arm's only the joints change."""
        robot, situation = self.robot, (self.mode, self.current_motion_id, getattr(self.robot, "hand_mass", None))
        if isinstance(robot, IdealRobot) and situation == self.packed_for:
            self.packed[JOINTS_AT] = np.concatenate((robot.q, robot.q, robot.dq, robot.dq, robot.ddq), dtype="<f4").data
        else:
            self.packed, self.packed_for = bytearray(super()._get_state_bytes()), situation
        if isinstance(robot, IdealRobot):
            self.packed[FORCE_AT] = struct.pack("<3f", *robot.force)
        self.packed[-4:] = struct.pack("<f", 1 - sum(self.missed) / 100)
        return self.packed

    def _handle_udp_command(self, data):
        command = franka_robot_protocol.UDPCommand.from_bytes(data)
        if not command.motion_generation_finished and (command.message_id != self.reported or self.losing):
            self.losing = max(self.losing - 1, 0)
            return  # An answer to an older state has missed its cycle.
        self.commanded = True
        self.command = command.dq_c
        super()._handle_udp_command(data)

    def start_motion(self, *arguments):
        self.motions += 1
        self.command = REST
        super().start_motion(*arguments)

    def _reset_state(self):
        """franky-sim halts at once when its client has gone. The worst that libfranka documents is a later stop."""
        if not self.current_motion_id:
            super()._reset_state()

    def count_command(self):
        if not self.current_motion_id:
            self.missed.clear()
        elif self.commanded or self.missed:
            self.missed.append(not self.commanded)
            if not self.commanded and list(self.missed)[-MAX_MISSED:] == [True] * MAX_MISSED:
                self.interrupt("kReflex", COMMUNICATION)

    def interrupt(self, mode, error=CARTESIAN_REFLEX):
        self.mode, self.error = RobotMode[mode], error
        self.missed.clear()
        if (motion := self.current_motion_id) and self.tcp_connected:
            franka_server.BaseCommand.send_response(
                self._tcp_socket, RobotCommand.kMove, motion, MoveStatus.kReflexAborted
            )
        self.stop_motion(send_preemption_signal=False)
        self.reset_current_motion_id()

    def report(self, time_ms):
        if not self.silent:
            self._FrankaServer__message_id = self.reported = time_ms
            franka_server.FrankaServer.send_state(self)

    def await_command(self):
        """libfranka answers no state until it has seen one in which the motion runs."""
        if not self.tcp_connected or self.silent or not (self.current_motion_id or self.restarting):
            return
        commands = self._FrankaServer__udp_socket
        while select.select([commands, self._tcp_socket], [], [], 2 if self.missed else 0.005)[0] == [commands]:
            if struct.unpack("<Q", commands.recv(8, socket.MSG_PEEK))[0] == self.reported:
                return
            commands.recv(1)


def _recover(command, arm):
    arm.mode = None if arm.mode == RobotMode.kReflex else arm.mode
    command.reply(0 if arm.mode is None else 1)


def _set(name, values):
    """Keeps a setting, which a robot in a reflex refuses."""

    def handle(command, arm):
        if arm.mode is None and isinstance(arm.robot, IdealRobot):
            arm.robot.settings[name] = getattr(command, values)
        command.reply(0 if arm.mode is None else 1)

    return handle


def _connect(command, server, command_type_struct="I", accept=franka_server.ConnectCommand.handle):
    if getattr(server, "version", command.version) == command.version:
        return accept(command, server, command_type_struct)
    header = franka_server.MessageHeader(command.command_type, command.command_id, 3)
    return command.client_socket.sendall(header.to_bytes() + struct.pack("<BH", 1, server.version))


class Cell:
    """In lockstep, the clock of an arm under control stands still but for `step`, which waits for every command."""

    def __init__(self, starts, physics, lockstep):
        self.lockstep, self.simulator, self.now = lockstep, None, 0
        if physics:
            from franky_sim.mujoco_simulator import MujocoSimulator

            self.simulator = MujocoSimulator(enable_visualization=False)
            self.simulator.init()
            robots = [
                self.simulator.add_robot(initial_q=q, initial_hand_width=0.08, position=(0, 3.0 * index, 0))
                for index, q in enumerate(starts)
            ]
            for robot in robots * (physics == "impedance"):
                add_impedance(robot)
        else:
            robots = [IdealRobot(q) for q in starts]
        # The ports are fixed, so each process takes loopback addresses of its own.
        addresses = (f"127.{1 + os.getpid() // 256 % 250}.{os.getpid() % 256}.{last}" for last in range(1, 255))
        self.arms = [Arm(robot, addresses) for robot in robots]
        for arm in self.arms:
            arm.init()
        if self.simulator:
            self.simulator.start()
        self.clocks, self.asked = [1] * len(robots), False
        self.cycle(report=False)

    def cycle(self, report=True):
        self.now += 1
        for arm in self.arms:
            arm.commanded, arm.gripper_server.now = False, self.now
            arm.process_commands()
            if self.asked:  # A command cannot be missed for a state that this process was too late to send.
                arm.count_command()
        self.asked = report
        if self.simulator:
            self.simulator.step()
        for index, arm in enumerate(self.arms):
            if not self.simulator:
                arm.robot.step()
            self.clocks[index] += 1
            arm.reported = None
            if report:
                arm.report(self.clocks[index])
            if self.now % HAND_PERIOD == 0:
                arm.gripper_server.send_state()
            q = arm.robot.inner_state.q if self.simulator else arm.robot.q.tolist()
            command = arm.command if arm.current_motion_id else [0.0] * 7
            arm.log.append((self.now, arm.commanded, arm.robot.hand_width, *q, *command))

    def step(self, milliseconds):
        for _ in range(milliseconds):
            self.cycle()
            for arm in self.arms:
                arm.await_command()

    def idle(self):
        """Answers requests while time stands still. A repeated state keeps a connection alive, and is ignored."""
        for index, arm in enumerate(self.arms):
            was_moving = arm.current_motion_id
            arm._FrankaServer__process_tcp_commands()
            arm.gripper_server._FrankaServer__process_tcp_commands()
            self.clocks[index] += not was_moving
            arm.report(self.clocks[index])
            arm.gripper_server.send_state()

    def obey(self, request):
        arm = self.arms[request.get("arm", 0)]
        match request:
            case {"step": milliseconds}:
                self.step(milliseconds)
            case {"interrupt": mode}:
                arm.interrupt(mode)
            case {"set": values, "of": part}:
                for name, value in values.items():
                    setattr({"arm": arm, "robot": arm.robot, "hand": arm.gripper_server}[part], name, value)
            case {"push": offset}:
                arm.robot.q = arm.robot.q + offset
            case {"hang_up": _}:
                arm.gripper_server.reset_state()
            case {"unplug": _}:
                arm.reset_state()
            case {"release": _}:
                arm.mode = None
            case {"log": _}:
                rows = base64.b64encode(np.array(arm.log, dtype=float)).decode()
                return {
                    "rows": rows,
                    "hand": arm.gripper_server.commands,
                    "motions": arm.motions,
                    "settings": getattr(arm.robot, "settings", None),
                    "connected": arm.tcp_connected,
                }
        return None

    def serve(self):
        origin = time.monotonic_ns() - self.now * MILLISECOND
        _say({"addresses": [arm.hostname for arm in self.arms], "origin": origin})
        while True:
            wait = MILLISECOND if self.lockstep else origin + (self.now + 1) * MILLISECOND - time.monotonic_ns()
            if select.select([sys.stdin], [], [], max(wait, 0) * 1e-9)[0]:
                if not (line := sys.stdin.readline()):
                    return
                _say(self.obey(json.loads(line)))
            elif self.lockstep:
                self.idle()
            else:
                self.cycle(report=wait > -MILLISECOND)


def _say(answer):
    print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    franka_robot_protocol.AutomaticErrorRecoveryCommand.handle = _recover
    franka_robot_protocol.SetJointImpedanceCommand.handle = _set("stiffness", "K_theta")
    franka_robot_protocol.SetCollisionBehaviorCommand.handle = _set("force", "upper_force_thresholds_nominal")
    franka_server.ConnectCommand.handle = _connect
    options = json.loads(sys.argv[1])
    cell = Cell(**options)
    if not options["lockstep"]:
        with suppress(PermissionError):
            os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
    gc.disable()  # Walking the log would take tens of cycles.
    cell.serve()

"""Builds a cell in Isaac Sim 6 and serves it on ROS 2. `duomind isaac` writes the cell.json that it reads.

Isaac's own Python runs this file, so it imports nothing of duomind_core. Isaac's modules exist only once the
application has started, hence the late imports. It is written against the 6.0.1 source and has not been run in Isaac.
"""
# mypy: disable-error-code="import-not-found, import-untyped, no-any-return"

import argparse
import json
import os
import sys
import time
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

VERSION = 1
FR3_ASSET = "/Isaac/Robots/FrankaRobotics/FrankaFR3/fr3.usd"
TICK, SUBSTEPS = 0.02, 5
STIFFNESS = [1e5] * 7 + [1e4] * 2  # Nm/rad, and N/m for the fingers
DAMPING = [1e3] * 7 + [1e2] * 2

# What may appear in a cell. None admits anything below it, and "*" any name or list position.
_SOLID = dict.fromkeys(["xyz", "xyzw", "box", "sphere"]) | {"cylinder": dict.fromkeys(["radius", "height"])}
_TOOL = dict.fromkeys(["xyz", "xyzw", "yaw_deg", "mass"]) | {"shapes": {"*": _SOLID}}
_TOPICS = [f"{part}{kind}_topic" for part in ("", "gripper_") for kind in ("state", "command")]
_ROS2 = ["clock_topic", "tf_topic", "tf_static_topic", "reset_topic", "reset_on_start", "timeout", "world_frame"]
_WITHOUT_BODY = ["version", "name", "instruction", "goal", "zones", "work_surfaces", "load_envelope", "randomize"]
BUILDABLE = dict.fromkeys([*_WITHOUT_BODY, "floor", "success", "speed", "margins", "tracking"]) | {
    "arms": {"*": dict.fromkeys(["xyz", "xyzw", "joints", "address", "agent"]) | {"tool": _TOOL}},
    "fixtures": {"*": _SOLID},
    "objects": {"*": _SOLID | dict.fromkeys(["mass", "color"])},
    "ros2": dict.fromkeys([*_ROS2, "frames"]) | {"arms": {"*": dict.fromkeys([*_TOPICS, "joints", "fingers"])}},
}


def unbuildable(value: Any, allowed: Any = BUILDABLE, prefix: str = "") -> Iterator[str]:
    """The dotted keys that this script would otherwise leave out in silence."""
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
        if (rule := allowed.get("*", allowed.get(key, False))) is False:
            yield f"{prefix}{key}"
        elif rule:
            yield from unbuildable(inner, rule, f"{prefix}{key}.")


def read_plan(path: Path) -> Any:
    plan = json.loads(path.read_bytes())
    if not isinstance(plan, dict) or plan.get("version") != VERSION or "cell" not in plan:
        raise ValueError(f"expected a resolved cell of version {VERSION}; write it again with `duomind isaac`")
    if keys := list(unbuildable(plan["cell"])):
        raise ValueError(f"this script cannot build {', '.join(keys)}")
    return plan


def build_stage(stage: Any, plan: Any, fr3_usd: str) -> None:
    """Plain USD. Prims are numbered in the cell's order, as its names need not be valid paths."""
    from pxr import Gf, UsdGeom, UsdPhysics, UsdShade

    def place(prim: Any, pose: Any) -> None:
        frame = UsdGeom.Xformable(prim)
        frame.ClearXformOpOrder()
        frame.AddTranslateOp().Set(Gf.Vec3d(*pose["xyz"]))
        frame.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(pose["xyzw"][3], *pose["xyzw"][:3]))

    def roughen(prim: Any) -> None:
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(material, UsdShade.Tokens.strongerThanDescendants, "physics")

    def add_solid(path: str, solid: Any) -> Any:
        place(body := UsdGeom.Xform.Define(stage, path).GetPrim(), solid)
        if "box" in solid:
            shape = UsdGeom.Cube.Define(stage, f"{path}/shape")
            shape.CreateSizeAttr(1.0)
            shape.AddScaleOp().Set(Gf.Vec3f(*solid["box"]))
        elif "cylinder" in solid:
            shape = UsdGeom.Cylinder.Define(stage, f"{path}/shape")
            shape.CreateRadiusAttr(solid["cylinder"]["radius"])
            shape.CreateHeightAttr(solid["cylinder"]["height"])
        else:
            shape = UsdGeom.Sphere.Define(stage, f"{path}/shape")
            shape.CreateRadiusAttr(solid["sphere"])
        shape.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(shape, 0))
        shape.CreateDisplayColorAttr([Gf.Vec3f(*solid.get("color", (0.5, 0.5, 0.5)))])
        UsdPhysics.CollisionAPI.Apply(shape.GetPrim())
        roughen(body)
        return body

    UsdGeom.SetStageUpAxis(stage, UsdGeom.Tokens.z)
    UsdGeom.SetStageMetersPerUnit(stage, 1.0)
    material = UsdShade.Material.Define(stage, "/World/rough")
    friction = UsdPhysics.MaterialAPI.Apply(material.GetPrim())
    friction.CreateStaticFrictionAttr(1.0)
    friction.CreateDynamicFrictionAttr(1.0)

    cell = plan["cell"]
    add_solid("/World/floor", {"box": [200, 200, 1], "xyz": [0, 0, plan["floor"] - 0.5], "xyzw": [0, 0, 0, 1]})
    for index, solid in enumerate(cell["fixtures"].values()):
        add_solid(f"/World/fixture_{index}", solid)
    for index, solid in enumerate(cell["objects"].values()):
        UsdPhysics.RigidBodyAPI.Apply(body := add_solid(f"/World/object_{index}", solid))
        UsdPhysics.MassAPI.Apply(body).CreateMassAttr(solid["mass"])
    for index, arm in enumerate(cell["arms"].values()):
        root = UsdGeom.Xform.Define(stage, path := f"/World/arm_{index}").GetPrim()
        root.GetReferences().AddReference(fr3_usd)
        place(root, arm)
        for link in ("fr3_link0", "fr3_hand", "fr3_leftfinger", "fr3_rightfinger"):
            if not stage.GetPrimAtPath(f"{path}/{link}"):
                raise ValueError(f"{fr3_usd} has no {link} under its default prim; name the FR3's asset with --robot")
        # A joint to the world is anchored in world coordinates, wherever its robot's prim is.
        anchor = UsdPhysics.FixedJoint.Define(stage, f"{path}/root_joint")
        anchor.CreateBody0Rel().SetTargets([])
        anchor.CreateBody1Rel().SetTargets([f"{path}/fr3_link0"])
        anchor.CreateLocalPos0Attr(Gf.Vec3f(*arm["xyz"]))
        anchor.CreateLocalRot0Attr(Gf.Quatf(arm["xyzw"][3], *arm["xyzw"][:3]))
        for finger in ("fr3_leftfinger", "fr3_rightfinger"):
            roughen(stage.GetPrimAtPath(f"{path}/{finger}"))
        for number, solid in enumerate(arm.get("tool", {}).get("shapes", [])):
            add_solid(f"{path}/fr3_hand/tool_{number}", solid)


class Targets:
    """One arm's nine drive targets. A command is reached over one tick, so a commander that falls silent stops it."""

    def __init__(self, start: Any, names: Any) -> None:
        self.position, self.goal = np.array(start), np.array(start)
        self.velocity, self._steps_left = np.zeros(9), 0
        left, right = names["fingers"][0], names["fingers"][-1]  # a single name moves both
        self._names = [*names["joints"], left, right]
        self._topics = [names["command_topic"]] * 7 + [names["gripper_command_topic"]] * 2

    def command(self, topic: str, names: Any, positions: Any) -> None:
        if len(names) != len(positions) or not np.isfinite(positions).all():
            return
        given = dict(zip(names, positions, strict=True))
        for index, name in enumerate(self._names):
            if name in given and topic == self._topics[index]:
                self.goal[index], self._steps_left = given[name], SUBSTEPS

    def step(self) -> None:
        change = (self.goal - self.position) / max(self._steps_left, 1)
        self.position, self.velocity = self.position + change, change * SUBSTEPS / TICK
        self._steps_left -= 1


class IsaacWorld:
    """The stage at play. Joints are in the cell's order, and quaternions xyzw; Isaac has its own order, and w first."""

    def __init__(self, app: Any, plan: Any, fr3_usd: str | None) -> None:
        from isaacsim.core.experimental.prims import Articulation, RigidPrim
        from isaacsim.core.experimental.utils import app as app_utils
        from isaacsim.core.experimental.utils import stage as stage_utils
        from isaacsim.core.rendering_manager import RenderingManager
        from isaacsim.core.simulation_manager import SimulationEvent, SimulationManager
        from isaacsim.storage.native import get_assets_root_path

        app_utils.enable_extension("isaacsim.ros2.bridge")
        app.update()
        stage_utils.create_new_stage(template="sunlight")
        build_stage(stage_utils.get_current_stage(backend="usd"), plan, fr3_usd or get_assets_root_path() + FR3_ASSET)
        SimulationManager.setup_simulation(dt=TICK / SUBSTEPS, device="cpu")
        RenderingManager.set_dt(TICK)
        self.plan, self.cell = plan, plan["cell"]
        self.time, self.is_playing = SimulationManager.get_simulation_time, app_utils.is_playing
        self.robots = {arm: Articulation(f"/World/arm_{index}") for index, arm in enumerate(self.cell["arms"])}
        self.hands = {arm: RigidPrim(f"/World/arm_{index}/fr3_hand") for index, arm in enumerate(self.robots)}
        self.bodies = {name: RigidPrim(f"/World/object_{index}") for index, name in enumerate(self.cell["objects"])}
        for robot in self.robots.values():
            robot.set_dof_drive_types("force")
            robot.set_solver_iteration_counts(32, 4)
        app_utils.play()
        app.update()

        dof_names = next(iter(self.robots.values())).dof_names
        self._ours = [dof_names.index(name) for name in plan["joints"]]
        self._theirs = np.argsort(self._ours)
        for arm, robot in self.robots.items():
            robot.set_dof_gains(np.take(STIFFNESS, self._theirs), np.take(DAMPING, self._theirs))
            robot.set_dof_max_efforts(np.take(plan["max_efforts"], self._theirs))
            robot.set_link_enabled_gravities(False)  # a real FR3 carries its own weight and its tool's
            masses = robot.get_link_masses().numpy().copy()
            masses[0, robot.link_names.index("fr3_hand")] += self.cell["arms"][arm].get("tool", {}).get("mass", 0.0)
            robot.set_link_masses(masses)
        self.reset()
        SimulationManager.register_callback(lambda *_: self._drive(), event=SimulationEvent.PHYSICS_PRE_STEP)

    def reset(self) -> None:
        self.targets = {}
        for arm, robot in self.robots.items():
            start = self.cell["arms"][arm]["joints"] + [self.plan["finger_stroke"]] * 2
            self.targets[arm] = Targets(start, self.cell["ros2"]["arms"][arm])
            robot.set_dof_positions(np.take(start, self._theirs))
            robot.set_dof_velocities(np.zeros(9))
        for name, body in self.bodies.items():
            solid = self.cell["objects"][name]
            body.set_world_poses(np.array([solid["xyz"]]), np.roll([solid["xyzw"]], 1))
            body.set_velocities(np.zeros((1, 3)), np.zeros((1, 3)))

    def joints(self, arm: str) -> tuple[list[float], list[float]]:
        positions, velocities = self.robots[arm].get_dof_positions(), self.robots[arm].get_dof_velocities()
        return positions.numpy()[0, self._ours].tolist(), velocities.numpy()[0, self._ours].tolist()

    @staticmethod
    def pose(body: Any) -> tuple[list[float], list[float]]:
        xyz, wxyz = body.get_world_poses()
        return xyz.numpy()[0].tolist(), np.roll(wxyz.numpy()[0], -1).tolist()

    def stopped(self) -> bool:
        return not all(robot.is_physics_tensor_entity_valid() for robot in self.robots.values())

    def _drive(self) -> None:
        for arm, targets in self.targets.items():
            targets.step()
            self.robots[arm].set_dof_position_targets(targets.position[self._theirs])
            self.robots[arm].set_dof_velocity_targets(targets.velocity[self._theirs])


class Bridge:
    """On the rclpy that Isaac's ROS 2 bridge brings. Unlike its graph nodes, that takes any joint and frame names."""

    def __init__(self, world: IsaacWorld) -> None:
        import rclpy
        from rclpy.signals import SignalHandlerOptions
        from rosgraph_msgs.msg import Clock
        from sensor_msgs.msg import JointState
        from std_msgs.msg import Empty
        from tf2_msgs.msg import TFMessage

        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)  # Isaac handles Ctrl-C
        self.world, self.names = world, world.cell["ros2"]
        self.node = node = rclpy.create_node("duomind_isaac")
        self._clock = node.create_publisher(Clock, self.names["clock_topic"], 10)
        self._tf = node.create_publisher(TFMessage, self.names["tf_topic"], 10)
        self._states = {topic: node.create_publisher(JointState, topic, 10) for topic in self._topics("state_topic")}
        for topic in self._topics("command_topic"):
            node.create_subscription(JointState, topic, lambda message, topic=topic: self._obey(topic, message), 64)
        node.create_subscription(Empty, self.names["reset_topic"], lambda _: world.reset(), 1)

    def receive(self, until: float) -> None:
        import rclpy

        while (left := until - time.monotonic()) > 0:
            rclpy.spin_once(self.node, timeout_sec=left)

    def publish(self) -> None:
        from geometry_msgs.msg import TransformStamped
        from rosgraph_msgs.msg import Clock
        from sensor_msgs.msg import JointState
        from tf2_msgs.msg import TFMessage

        clock, edges = Clock(), []
        clock.clock.sec, clock.clock.nanosec = divmod(round(self.world.time() * 1e6) * 1000, 10**9)
        for name, body in self.world.bodies.items():
            edges.append(edge := TransformStamped(child_frame_id=self.names["frames"][name]))
            edge.header.stamp, edge.header.frame_id = clock.clock, self.names["world_frame"]
            p, q = edge.transform.translation, edge.transform.rotation
            (p.x, p.y, p.z), (q.x, q.y, q.z, q.w) = self.world.pose(body)
        self._tf.publish(TFMessage(transforms=edges))
        states = {topic: JointState() for topic in self._states}
        for arm, names in self.names["arms"].items():
            positions, velocities = self.world.joints(arm)
            for index, joint in enumerate(names["joints"] + names["fingers"]):
                state = states[names["state_topic" if index < 7 else "gripper_state_topic"]]
                state.name.append(joint)
                state.position.append(positions[index])
                state.velocity.append(velocities[index])
        for topic, state in states.items():
            state.header.stamp = clock.clock
            self._states[topic].publish(state)
        self._clock.publish(clock)

    def _topics(self, kind: str) -> set[str]:
        return {names[key] for names in self.names["arms"].values() for key in (kind, f"gripper_{kind}")}

    def _obey(self, topic: str, message: Any) -> None:
        for targets in self.world.targets.values():
            targets.command(topic, message.name, message.position)


def tick(app: Any, bridge: Bridge) -> None:
    """One tick of simulated time, never faster than the wall clock, then at least half a tick for commands to come."""
    due = time.monotonic() + TICK
    app.update()
    if bridge.world.is_playing():
        bridge.publish()
    bridge.receive(max(due, time.monotonic() + TICK / 2))


def self_test(app: Any, bridge: Bridge) -> Iterator[tuple[str, float, float]]:
    """What was checked, its error and its limit."""
    from sensor_msgs.msg import JointState

    world = bridge.world
    started = world.time()
    for _ in range(50):
        tick(app, bridge)
    yield "50 ticks take one second [s]", abs(world.time() - started - 50 * TICK), TICK
    for name, body in world.bodies.items():
        yield (
            f"{name} rests where the cell puts it [m]",
            _apart(world.pose(body)[0], world.cell["objects"][name]["xyz"]),
            0.005,
        )
    for arm, names in bridge.names["arms"].items():
        start = world.cell["arms"][arm]["joints"]
        yield (
            f"{arm}'s hand is where our kinematics put it [m]",
            _apart(world.pose(world.hands[arm])[0], world.plan["hands"][arm]),
            0.001,
        )
        goal = [angle - 0.02 * np.sign(angle) for angle in start] + [0.03, 0.03]
        joints = names["joints"] + names["fingers"]
        command = JointState(name=joints, position=[float(value) for value in goal[: len(joints)]])
        heard: dict[str, float] = {}
        bridge.node.create_subscription(
            JointState,
            names["state_topic"],
            lambda state, heard=heard: heard.update(zip(state.name, state.position, strict=True)),
            1,
        )
        topics = {names["command_topic"], names["gripper_command_topic"]}
        publishers = [bridge.node.create_publisher(JointState, topic, 1) for topic in topics]
        for _ in range(50):
            for publisher in publishers:
                publisher.publish(command)
            tick(app, bridge)
        yield (
            f"{arm} obeys and reports on its topics [rad]",
            _apart([heard.get(name, np.inf) for name in joints[:7]], goal[:7]),
            0.002,
        )
        yield f"{arm}'s fingers obey [m]", _apart(world.joints(arm)[0][7:], goal[7:]), 0.001
    tick(app, bridge)  # takes in the last command
    world.reset()
    tick(app, bridge)
    for arm, spec in world.cell["arms"].items():
        yield f"{arm} resets [rad]", _apart(world.joints(arm)[0][:7], spec["joints"]), 0.002


def _apart(first: Any, second: Any) -> float:
    return float(np.abs(np.subtract(first, second)).max())


def main() -> None:
    parser = argparse.ArgumentParser(description="Build a resolved cell in Isaac Sim 6, and serve it on ROS 2.")
    parser.add_argument("cell", nargs="?", type=Path, default=Path(__file__).with_name("cell.json"))
    parser.add_argument("--headless", action="store_true", help="open no window")
    parser.add_argument("--robot", metavar="USD", help="the FR3's asset, in place of the one on NVIDIA's server")
    parser.add_argument("--self-test", action="store_true", help="check the stage and the topics, then exit")
    arguments = parser.parse_args()
    try:
        plan = read_plan(arguments.cell)
    except (OSError, ValueError) as error:
        parser.exit(2, f"{arguments.cell}: {error}\n")
    os.environ.update(plan["environment"])
    try:
        from isaacsim import SimulationApp
    except ImportError as error:
        parser.exit(2, f"run this with Isaac Sim's own Python, such as its python.sh ({error})\n")

    app, status = SimulationApp({"headless": arguments.headless}), 0
    try:
        bridge = Bridge(IsaacWorld(app, plan, arguments.robot))
        for check, off_by, limit in self_test(app, bridge) if arguments.self_test else ():
            print(f"{'ok    ' if off_by <= limit else 'FAILED'} {check}: off by {off_by:.4f}, limit {limit:g}")
            status |= not off_by <= limit
        while not arguments.self_test and app.is_running() and not bridge.world.stopped():
            tick(app, bridge)
    except Exception:
        traceback.print_exc(file=sys.stderr)
        status = 1
    app.close(exit_code=status)  # ends the process, by default with 0 whatever has happened


if __name__ == "__main__":
    main()

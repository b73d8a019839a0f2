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

VERSION = 2
FR3_ASSET = "/Isaac/Robots/FrankaRobotics/FrankaFR3/fr3.usd"
TICK, SUBSTEPS = 0.02, 5

# What may appear in a cell. None admits anything below it, and "*" any name or list position.
_SOLID = dict.fromkeys(["xyz", "xyzw", "box", "sphere"]) | {"cylinder": dict.fromkeys(["radius", "height"])}
_SOLID |= {"mesh": dict.fromkeys(["hulls", "surface"])}
_TOOL = dict.fromkeys(["xyz", "xyzw", "yaw_deg", "mass"]) | {"shapes": {"*": _SOLID}}
_TOPICS = [f"{part}{kind}_topic" for part in ("", "gripper_", "rail_") for kind in ("state", "command")]
_ROS2 = ["clock_topic", "tf_topic", "tf_static_topic", "reset_topic", "reset_on_start", "timeout", "world_frame"]
_WITHOUT_BODY = ["version", "name", "instruction", "goal", "zones", "work_surfaces", "load_envelope", "randomize"]
BUILDABLE = dict.fromkeys([*_WITHOUT_BODY, "floor", "success", "speed", "margins", "tracking"]) | {
    "arms": {"*": dict.fromkeys(["xyz", "xyzw", "robot", "rail", "joints", "address", "agent"]) | {"tool": _TOOL}},
    "fixtures": {"*": _SOLID},
    "objects": {"*": _SOLID | dict.fromkeys(["mass", "inertial", "color"])},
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


def build_stage(stage: Any, plan: Any, fr3_usd: str | None) -> None:
    """Plain USD. Prims are numbered in the cell's order, as its names need not be valid paths."""
    from pxr import Gf, Sdf, UsdGeom, UsdPhysics, UsdShade

    def place(prim: Any, pose: Any) -> None:
        frame = UsdGeom.Xformable(prim)
        frame.ClearXformOpOrder()
        frame.AddTranslateOp().Set(Gf.Vec3d(*pose["xyz"]))
        frame.AddOrientOp(UsdGeom.XformOp.PrecisionDouble).Set(Gf.Quatd(pose["xyzw"][3], *pose["xyzw"][:3]))

    def roughen(prim: Any) -> None:
        UsdShade.MaterialBindingAPI.Apply(prim).Bind(material, UsdShade.Tokens.strongerThanDescendants, "physics")

    def add_triangles(path: str, triangles: Any, solid: Any) -> Any:
        mesh = UsdGeom.Mesh.Define(stage, path)
        mesh.CreatePointsAttr([tuple(vertex) for vertex in triangles["vertices"]])
        mesh.CreateFaceVertexIndicesAttr(triangles["faces"])
        mesh.CreateFaceVertexCountsAttr([3] * (len(triangles["faces"]) // 3))
        mesh.CreateSubdivisionSchemeAttr(UsdGeom.Tokens.none)
        mesh.CreateExtentAttr(UsdGeom.Boundable.ComputeExtentFromPlugins(mesh, 0))
        mesh.CreateDisplayColorAttr([Gf.Vec3f(*solid.get("color", (0.5, 0.5, 0.5)))])
        return mesh

    def add_mesh(path: str, solid: Any) -> None:
        if surface := solid["mesh"].get("surface"):
            add_triangles(f"{path}/surface", surface, solid)
        for number, hull in enumerate(solid["mesh"]["hulls"]):
            piece = add_triangles(f"{path}/piece_{number}", hull, solid)
            UsdPhysics.CollisionAPI.Apply(piece.GetPrim())
            UsdPhysics.MeshCollisionAPI.Apply(piece.GetPrim()).CreateApproximationAttr(UsdPhysics.Tokens.convexHull)
            if surface:
                piece.CreatePurposeAttr(UsdGeom.Tokens.guide)

    def add_rigid_body(path: str, solid: Any) -> Any:
        UsdPhysics.RigidBodyAPI.Apply(body := add_solid(path, solid))
        if inertial := solid.get("inertial"):
            mass = UsdPhysics.MassAPI.Apply(body)
            mass.CreateMassAttr(inertial["mass"])
            mass.CreateCenterOfMassAttr(Gf.Vec3f(*inertial["xyz"]))
            mass.CreateDiagonalInertiaAttr(Gf.Vec3f(*inertial["moments"]))
            mass.CreatePrincipalAxesAttr(turn(inertial))
        return body

    def turn(pose: Any) -> Any:
        return Gf.Quatf(pose["xyzw"][3], *pose["xyzw"][:3])

    def add_joint(arm: str, number: int, keys: Any) -> None:
        kind = UsdPhysics.PrismaticJoint if keys["prismatic"] else UsdPhysics.RevoluteJoint
        joint = kind.Define(stage, f"{arm}/joint_{number}")
        joint.CreateAxisAttr(UsdPhysics.Tokens.z)
        joint.CreateBody0Rel().SetTargets([f"{arm}/body_{keys['parent']}"])
        joint.CreateBody1Rel().SetTargets([f"{arm}/body_{number}"])
        joint.CreateLocalPos0Attr(Gf.Vec3f(*keys["in_parent"]["xyz"]))
        joint.CreateLocalRot0Attr(turn(keys["in_parent"]))
        joint.CreateLocalRot1Attr(turn(keys["in_child"]))
        if keys["range"]:
            lower, upper = keys["range"] if keys["prismatic"] else np.degrees(keys["range"]).tolist()
            joint.CreateLowerLimitAttr(lower)
            joint.CreateUpperLimitAttr(upper)
        UsdPhysics.DriveAPI.Apply(prim := joint.GetPrim(), "linear" if keys["prismatic"] else "angular")
        prim.AddAppliedSchema("PhysxJointAPI")
        prim.CreateAttribute("physxJoint:armature", Sdf.ValueTypeNames.Float).Set(keys["rotor"])

    def add_articulation(path: str, root: Any, bodies: Any) -> None:
        """Its own links pass through each other, since their hulls touch where they do not."""
        UsdPhysics.ArticulationRootAPI.Apply(root)
        root.AddAppliedSchema("PhysxArticulationAPI")
        root.CreateAttribute("physxArticulation:enabledSelfCollisions", Sdf.ValueTypeNames.Bool).Set(False)
        for number, keys in enumerate(bodies):
            body = add_rigid_body(f"{path}/body_{number}", keys)
            if "joint" in keys:
                add_joint(path, number, keys["joint"])
            if "ignores" in keys:
                UsdPhysics.FilteredPairsAPI.Apply(body).CreateFilteredPairsRel().SetTargets(keys["ignores"])

    def add_fr3(path: str, root: Any) -> None:
        root.GetReferences().AddReference(fr3_usd)
        for link in ("fr3_link0", "fr3_hand", "fr3_leftfinger", "fr3_rightfinger"):
            if not stage.GetPrimAtPath(f"{path}/{link}"):
                raise ValueError(f"{fr3_usd} has no {link} under its default prim; name the FR3's asset with --robot")
        for finger in ("fr3_leftfinger", "fr3_rightfinger"):
            roughen(stage.GetPrimAtPath(f"{path}/{finger}"))

    def add_solid(path: str, solid: Any) -> Any:
        place(body := UsdGeom.Xform.Define(stage, path).GetPrim(), solid)
        roughen(body)
        if "mesh" in solid:
            add_mesh(path, solid)
            return body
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
        add_rigid_body(f"/World/object_{index}", solid)
    for index, (name, arm) in enumerate(cell["arms"].items()):
        root = UsdGeom.Xform.Define(stage, path := f"/World/arm_{index}").GetPrim()
        if bodies := plan["arms"][name].get("bodies"):
            add_articulation(path, root, bodies)
        else:
            add_fr3(path, root)
        place(root, arm)
        # A joint to the world is anchored in world coordinates, wherever its robot's prim is.
        anchor = UsdPhysics.FixedJoint.Define(stage, f"{path}/root_joint")
        anchor.CreateBody0Rel().SetTargets([])
        anchor.CreateBody1Rel().SetTargets([f"{path}/body_0" if bodies else f"{path}/fr3_link0"])
        anchor.CreateLocalPos0Attr(Gf.Vec3f(*arm["xyz"]))
        anchor.CreateLocalRot0Attr(turn(arm))
        for number, solid in enumerate(arm.get("tool", {}).get("shapes", [])):
            add_solid(f"{path}/{plan['arms'][name]['hand']}/tool_{number}", solid)


def topics_of(names: Any, kind: str) -> list[str]:
    """The "state" or "command" topic of each of an arm's joints, and then of each finger."""
    first, *others = [names[f"{kind}_topic"]] * len(names["joints"])
    return [names.get(f"rail_{kind}_topic", first), *others, *[names[f"gripper_{kind}_topic"]] * len(names["fingers"])]


class Targets:
    """Of an arm's named joints. A command is reached over one tick, so a commander that falls silent stops it."""

    def __init__(self, start: Any, names: Any) -> None:
        self.position, self.goal = np.array(start), np.array(start)
        self.velocity, self._steps_left = np.zeros(len(start)), 0
        self._names, self._topics = names["joints"] + names["fingers"], topics_of(names, "command")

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


class Gearing:
    """Between an arm's named joints and all its drives, which are in the order of Isaac's `dof_names`."""

    def __init__(self, arm: Any, dof_names: Any) -> None:
        by_name = {dof["name"]: dof for dof in arm["dofs"]}
        self.dofs = [by_name[name] for name in dof_names]
        self.reported = [dof_names.index(arm["dofs"][index]["name"]) for index in arm["reported"]]
        self._sources, self._multipliers, self._offsets = map(self.column, ("source", "multiplier", "offset"))

    def column(self, key: str) -> Any:
        return np.array([dof[key] for dof in self.dofs])

    def velocities(self, named: Any) -> Any:
        return self._multipliers * np.take(named, self._sources)

    def positions(self, named: Any) -> Any:
        return self._offsets + self.velocities(named)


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
        if not fr3_usd and not all("bodies" in arm for arm in plan["arms"].values()):
            fr3_usd = get_assets_root_path() + FR3_ASSET
        build_stage(stage_utils.get_current_stage(backend="usd"), plan, fr3_usd)
        SimulationManager.setup_simulation(dt=TICK / SUBSTEPS, device="cpu")
        RenderingManager.set_dt(TICK)
        self.plan, self.cell = plan, plan["cell"]
        self.time, self.is_playing = SimulationManager.get_simulation_time, app_utils.is_playing
        self.robots = {arm: Articulation(f"/World/arm_{index}") for index, arm in enumerate(self.cell["arms"])}
        self.hands = {
            arm: RigidPrim(f"/World/arm_{index}/{plan['arms'][arm]['hand']}") for index, arm in enumerate(self.robots)
        }
        self.bodies = {name: RigidPrim(f"/World/object_{index}") for index, name in enumerate(self.cell["objects"])}
        for robot in self.robots.values():
            robot.set_dof_drive_types("force")
            robot.set_solver_iteration_counts(32, 4)
        app_utils.play()
        app.update()

        self._gearing = {arm: Gearing(plan["arms"][arm], robot.dof_names) for arm, robot in self.robots.items()}
        for arm, robot in self.robots.items():
            robot.set_dof_gains(*self._gearing[arm].column("gains").T)
            robot.set_dof_max_efforts(self._gearing[arm].column("max_effort"))
            robot.set_link_enabled_gravities(False)  # a real arm carries its own weight and its tool's
            masses = robot.get_link_masses().numpy().copy()
            hand = robot.link_names.index(plan["arms"][arm]["hand"])
            masses[0, hand] += self.cell["arms"][arm].get("tool", {}).get("mass", 0.0)
            robot.set_link_masses(masses)
        self.reset()
        SimulationManager.register_callback(lambda *_: self._drive(), event=SimulationEvent.PHYSICS_PRE_STEP)

    def reset(self) -> None:
        self.targets = {}
        for arm, robot in self.robots.items():
            start, gearing = self.plan["arms"][arm]["start"], self._gearing[arm]
            self.targets[arm] = Targets(start, self.cell["ros2"]["arms"][arm])
            robot.set_dof_positions(gearing.positions(start))
            robot.set_dof_velocities(np.zeros(len(gearing.dofs)))
        for name, body in self.bodies.items():
            solid = self.cell["objects"][name]
            body.set_world_poses(np.array([solid["xyz"]]), np.roll([solid["xyzw"]], 1))
            body.set_velocities(np.zeros((1, 3)), np.zeros((1, 3)))

    def joints(self, arm: str) -> tuple[list[float], list[float]]:
        positions, velocities = self.robots[arm].get_dof_positions(), self.robots[arm].get_dof_velocities()
        named = self._gearing[arm].reported
        return positions.numpy()[0, named].tolist(), velocities.numpy()[0, named].tolist()

    @staticmethod
    def pose(body: Any) -> tuple[list[float], list[float]]:
        xyz, wxyz = body.get_world_poses()
        return xyz.numpy()[0].tolist(), np.roll(wxyz.numpy()[0], -1).tolist()

    def stopped(self) -> bool:
        return not all(robot.is_physics_tensor_entity_valid() for robot in self.robots.values())

    def _drive(self) -> None:
        for arm, targets in self.targets.items():
            targets.step()
            self.robots[arm].set_dof_position_targets(self._gearing[arm].positions(targets.position))
            self.robots[arm].set_dof_velocity_targets(self._gearing[arm].velocities(targets.velocity))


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
        self._states = {topic: node.create_publisher(JointState, topic, 10) for topic in self._topics("state")}
        for topic in self._topics("command"):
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
            topics = topics_of(names, "state")
            for index, joint in enumerate(names["joints"] + names["fingers"]):
                state = states[topics[index]]
                state.name.append(joint)
                state.position.append(positions[index])
                state.velocity.append(velocities[index])
        for topic, state in states.items():
            state.header.stamp = clock.clock
            self._states[topic].publish(state)
        self._clock.publish(clock)

    def _topics(self, kind: str) -> set[str]:
        return {topic for names in self.names["arms"].values() for topic in topics_of(names, kind)}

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
        goal, count = world.plan["arms"][arm]["probe"], len(names["joints"])
        yield (
            f"{arm}'s hand is where our kinematics put it [m]",
            _apart(world.pose(world.hands[arm])[0], world.plan["arms"][arm]["hand_xyz"]),
            0.001,
        )
        joints = names["joints"] + names["fingers"]
        command = JointState(name=joints, position=goal)
        heard: dict[str, float] = {}
        for topic in set(topics_of(names, "state")):
            bridge.node.create_subscription(
                JointState,
                topic,
                lambda state, heard=heard: heard.update(zip(state.name, state.position, strict=True)),
                1,
            )
        topics = set(topics_of(names, "command"))
        publishers = [bridge.node.create_publisher(JointState, topic, 1) for topic in topics]
        for _ in range(50):
            for publisher in publishers:
                publisher.publish(command)
            tick(app, bridge)
        yield (
            f"{arm} obeys and reports on its topics [rad]",
            _apart([heard.get(name, np.inf) for name in joints[:count]], goal[:count]),
            0.002,
        )
        yield f"{arm}'s fingers obey [m or rad]", _apart(world.joints(arm)[0][count:], goal[count:]), 0.001
    tick(app, bridge)  # takes in the last command
    world.reset()
    tick(app, bridge)
    for arm, keys in world.plan["arms"].items():
        yield f"{arm} resets [rad]", _apart(world.joints(arm)[0], keys["start"]), 0.002


def _apart(first: Any, second: Any) -> float:
    return float(np.abs(np.subtract(first, second)).max(initial=0))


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

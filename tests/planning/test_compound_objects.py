"""Compound and jointed objects, and the goals that go beyond picking and placing."""

import json
from pathlib import Path

import mujoco
import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.cell.scene_state import SceneState
from duomind_core.planning.check import check_cell
from duomind_core.planning.lids import joint_position
from support.small_cells import BENCH, ONE_ARM, cube, pose
from validation.pick_trials import CUP
from validation.task_judge import Witness, witnessed_run

EXAMPLE = Path(__file__).parents[2] / "examples/tidy_up.yaml"
BOWL = {"cylinder": {"radius": 0.1, "height": 0.06}, "xyz": [0.5, 0.2, 0.03], "wall": 0.005, "mass": 0.5}


def cell(objects, *goal, **more):
    keys = {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "objects": objects, "goal": list(goal)}
    return dm.Cell.load(keys | more)


def test_a_twelfth_task_needs_only_a_file(tmp_path):
    result, witness = witnessed_run(EXAMPLE, seed=0, out=tmp_path / "run")
    assert (result.success, result.failure, result.contacts) == (True, None, [])
    assert (witness.touching()["sponge"], witness.touching()["bag"]) == ({"bucket"}, {"stand"})
    assert {(arm, name) for arm in ("left", "right") for name in ("sponge", "bag")} < set(witness.gripped)
    assert ("left", "door") in witness.gripped
    stored = json.loads((tmp_path / "run/summary.json").read_text())["cell"]
    assert dm.Cell.load(stored).spec == dm.Cell.load(EXAMPLE).spec


def test_a_cube_taken_out_of_the_shut_drawer_is_put_back():
    class Thief(Witness):
        stolen = False

        def advance(self, trajectories):
            super().advance(trajectories)
            if (
                not self.stolen
                and self.touching()["cube"] == {"drawer"}
                and self.data.xpos[self.bodies["cube"], 0] < -0.4
            ):
                self.move_object("cube", pose(0.3, 0.3, 0.02))
                self.stolen = True

    thief = Thief(dm.Cell.load("put_object_cabinet").spec)
    result = dm.run("put_object_cabinet", backend=thief)
    assert (result.success, result.plans, thief.stolen, result.contacts) == (True, 2, True, [])
    assert thief.touching()["cube"] == {"drawer"}


def test_without_messages_an_arm_waits_to_see_its_peer_s_step_done():
    talking, silent = (dm.run("four_robots_stack_cube", minds=dm.Minds(messages=on)) for on in (True, False))
    assert (talking.success, silent.success, silent.teamwork.messages) == (True, True, 0)
    assert silent.makespan_s > talking.makespan_s + 0.2


def test_the_guard_keeps_a_hand_off_a_part_and_lets_it_into_a_hollow():
    bin_ = {"box": [0.4, 0.4, 0.2], "xyz": [0.5, 0, 0.1], "wall": 0.01}
    lowest = {}
    for name, parts in (("open", []), ("barred", [{"box": [0.4, 0.01, 0.01], "xyz": [0, 0, 0.095]}])):
        with dm.Workcell(cell({}, fixtures=BENCH | {"bin": bin_ | {"parts": parts}})) as team:
            team["left"].move_to(pose(0.5, 0, 0.35, roll=180)).wait()
            for _ in range(100):
                team.live.controller.set_pose_target("left", pose(0.5, 0, 0.1, roll=180))
                team.tick()
            lowest[name] = team.state.tools["left"][2, 3]
            assert not team.backend.contacts
    assert lowest["open"] == pytest.approx(0.1, abs=0.002)
    assert lowest["barred"] > 0.16


def test_a_carried_part_is_claimed():
    rod = {"box": [0.5, 0.02, 0.02], "xyz": [0.27, 0, 0]}
    post = {"post": {"box": [0.02, 0.02, 0.6], "xyz": [0.85, 0.15, 0.3]}}
    with dm.Workcell(cell({"tool": cube(0.45, 0, parts=[rod], mass=0.02)}, fixtures=BENCH | post)) as team:
        team["left"].pick("tool").wait()
        X_world = team["left"].state.X_world_tool
        X_world[1, 3] += 0.3
        with pytest.raises(dm.MotionError, match="its load would come too near post"):
            team["left"].move_linear(X_world).wait()


@pytest.mark.parametrize(("task", "name"), [("put_object_cabinet", "drawer"), ("three_robots_place_shoes", "flap")])
def test_joints_match_mujoco_s(task, name):
    loaded = dm.Cell.load(task)
    simulator, joint = MujocoBackend(loaded.spec, seed=3), loaded.spec.objects[name].joint
    bodies = [simulator.model.body(f"object{index}").id for index in range(len(loaded.objects))]
    address = simulator.model.jnt_qposadr[simulator.model.body_jntadr[bodies[loaded.objects.index(name)]]]
    assert simulator.data.qpos[address] == joint.start
    for position in np.linspace(0, joint.open, 7):
        simulator.data.qpos[address] = position
        mujoco.mj_kinematics(simulator.model, simulator.data)
        poses = np.tile(np.eye(4), (len(bodies), 1, 1))
        poses[:, :3, 3], poses[:, :3, :3] = simulator.data.xpos[bodies], simulator.data.xmat[bodies].reshape(-1, 3, 3)
        scene = SceneState.of_objects(loaded, poses)
        assert joint_position(scene, name) == pytest.approx(position, abs=1e-9)
        np.testing.assert_allclose(scene.closed_pose(name) @ joint.motion(position), scene.pose(name), atol=1e-9)


LID = {"cylinder": {"radius": 0.1, "height": 0.02}, "xyz": [0.5, 0.2, 0.07], "covers": "bowl"}
INSIDE = {"inside": {"objects": ["a"], "of": "bowl"}}
A = cube(0.4, -0.2)
MISTAKES = {
    r"goal.0.inside.of: bowl is not hollow": ({"a": A, "bowl": cube(0.5, 0.2)}, INSIDE),
    r"goal.0.put.onto: bowl is hollow; write `inside`": (
        {"a": A, "bowl": BOWL},
        {"put": {"objects": ["a"], "onto": "bowl"}},
    ),
    r"goal.0.inside: lid is not open; put `open: lid` and `then`": ({"a": A, "bowl": BOWL, "lid": LID}, INSIDE),
    r"goal.0.inside: no room for a in bowl": (
        {"a": A, "bowl": BOWL | {"cylinder": {"radius": 0.03, "height": 0.06}}},
        INSIDE,
    ),
    r"goal.0.inside: unreachable: left can take a": ({"a": A, "bowl": BOWL | {"xyz": [1.5, 0, 0.03]}}, INSIDE),
    r"goal.0.open: a has no `joint`": ({"a": A}, {"open": "a"}),
    r"goal.0.closed: unknown object 'b'": ({"a": A}, {"closed": "b"}),
    r"goal.0.hung.object: a needs an entry `loop`": ({"a": A}, {"hung": {"object": "a", "on": "bench"}}),
    r"goal.0.released: that can be judged but not worked toward": ({"a": A}, {"released": "a"}),
    r"goal.0.held: unreachable: no two free arms": ({"a": A}, {"held": {"object": "a", "by": 2}}),
    r"goal: `then` must stand between two goals": ({"a": A, "bowl": BOWL}, INSIDE, "then"),
    r"objects.bowl.wall: 0.2 m leaves no room": ({"bowl": BOWL | {"wall": 0.2}},),
    r"objects.lid.covers: unknown container 'bowl'": ({"lid": LID},),
    r"objects.a.parts: one reaches below": ({"a": A | {"parts": [{"sphere": 0.03}]}},),
    r"objects.a.joint.open: .* angles are in radians": ({"a": A | {"joint": {"hinge": [0, 0, 1], "open": 90}}},),
    r"objects.a.joint.to: unknown object without a joint": (
        {"a": A | {"joint": {"slide": [1, 0, 0], "open": 1, "to": "a"}}},
    ),
    r"objects.a.grasps.0.xyz: the point lies in neither": (
        {"a": A | {"grasps": [{"xyz": [0, 0, 0.1], "across": [0, 1, 0]}]}},
    ),
    r"objects.a.grasps.0: `across` must be at right angles": (
        {"a": A | {"grasps": [{"xyz": [0, 0, 0], "across": [0, 0, 1]}]}},
    ),
    r"objects.a.grasps.0: an open finger would run into another piece": (
        {
            "a": A
            | {
                "parts": [{"box": [0.02, 0.06, 0.02], "xyz": [0, 0.05, 0]}],
                "grasps": [{"xyz": [0, 0, 0], "across": [0, 1, 0]}],
            }
        },
    ),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(dm.CellError, match=message):
        check_cell(cell(*MISTAKES[message]))


@pytest.mark.parametrize(
    ("x", "cause"), [(0.6, "left reaches a, and cannot grasp it: a cup cannot"), (2, "unreachable")]
)
def test_a_drawer_that_a_cup_cannot_open_is_called_unreachable_only_if_it_is(x, cause):
    drawer = cube(x, 0, joint={"slide": [-1, 0, 0], "open": 0.1}, grasps=[{"xyz": [0, 0, 0], "across": [0, 1, 0]}])
    with pytest.raises(dm.CellError, match=f"goal.0.open: {cause}"):
        check_cell(cell({"a": drawer}, {"open": "a"}, arms={"left": ONE_ARM["left"] | {"tool": CUP}}))


def test_a_schedule_of_turns_is_refused_for_routines():
    with pytest.raises(dm.InputError, match="only stack and put"):
        dm.run("hang_bag", schedule="turns")


def test_the_witness_sees_an_object_that_meets_an_arm():
    witness = Witness(cell({"a": A}).spec)
    with dm.Workcell(cell({"a": A}), backend=witness) as team:
        witness.move_object("a", pose(*team.state.tools["left"][:3, 3] + [0, 0.09, 0.16]))
        team.sleep(0.3)
    assert ("the hand of left", "a") in witness.contacts


def test_a_script_can_ask_for_goals():
    witness = Witness(dm.Cell.load("put_object_cabinet").spec)
    with dm.Workcell("put_object_cabinet", backend=witness) as team:
        with pytest.raises(dm.CellError, match="drawer is not open"):
            team.achieve({"inside": {"objects": ["cube"], "of": "drawer"}})
        team.achieve({"open": "drawer"}).wait()
        team["right"].pick("cube").wait()
        team.achieve({"inside": {"objects": ["cube"], "of": "drawer"}}, "then", {"closed": "drawer"}).wait()
        assert (witness.touching()["cube"], witness.contacts) == ({"drawer"}, {})
        assert team.state.centres["drawer"][0] == pytest.approx(-0.49, abs=0.003)


@pytest.mark.parametrize(("task", "seed"), [("cook_pot", 2015), ("place_cube_in_cup", 2067)])
def test_a_path_keeps_clear_of_a_load_that_its_end_may_touch(task, seed):
    retries = []
    result = dm.run(task, seed=seed, on_event=lambda topic, time, content: retries.append(content.get("reason")))
    assert (result.success, set(retries)) == (True, {None})


def test_an_object_may_start_in_the_middle_of_a_container():
    assert not check_cell(cell({"a": cube(0.5, 0.2, 0.005), "bowl": BOWL}, INSIDE)).steps

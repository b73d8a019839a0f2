"""Objects that are added and removed while arms work. MuJoCo's own contacts and an untouched twin are the oracles."""

import gc
import weakref
from dataclasses import replace

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.backends.mujoco import MujocoBackend
from duomind_core.planning.move_request import MoveRequest
from duomind_core.report.record import Record
from duomind_core.transport.cdr import TfEncoder
from support.mesh_shapes import angle, saved
from support.small_cells import BENCH, ONE_ARM, TWO_ARMS, cube, put, slab, small_cell, stack
from validation.loop import down

TWO_CUBES = small_cell({"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)})
CUP = {"left": {"xyz": [0, 0, 0], "tool": {"xyz": [0, 0, 0.05], "suction": {"radius": 0.012}}}}
POST = {"box": [0.06, 0.06, 0.3], "xyz": [0.5, 0, 0.15], "mass": 2}
LEFT, RIGHT = down(0.5, 0.3, 0.15), down(0.5, -0.3, 0.15)


class Unaware:
    """A simulator that knows nothing of added objects. It publishes `extra` on /tf too."""

    def __init__(self, spec, *, seed=0, shows_everything):
        self._simulator, self.extra = MujocoBackend(spec, seed=seed), {}
        self.traits = dm.Traits(simulated=True, shows_everything=shows_everything)
        self.advance, self.close = self._simulator.advance, self._simulator.close

    def measure(self):
        now = self._simulator.measure()
        more = [
            TfEncoder([("world", name)]).encode(now.stamp, np.array([[*xyz, 0, 0, 0, 1.0]]))
            for name, xyz in self.extra.items()
        ]
        return replace(now, tf=(*now.tf, *more))


def place_of(team, name):
    return team.state.objects[name][:3, 3]


@pytest.mark.parametrize("backend", ["mujoco", "mujoco-franka"])
def test_an_added_object_falls_and_is_picked_and_placed(backend):
    with dm.Workcell(TWO_CUBES, backend=backend) as team:
        before, arm = team.cell, team["left"]
        team.add_object("c", cube(0.5, 0, level=0.05))
        assert team.cell is team.live.cell is team.live.controller.cell is not before
        assert (team.cell.objects, before.objects) == (("a", "b", "c"), ("a", "b"))
        assert place_of(team, "c") == pytest.approx([0.5, 0, 0.07])
        team.sleep(0.5)
        team.remove_object("a")
        arm.pick("c")
        arm.place([0.4, 0.2]).wait()
        assert place_of(team, "c") == pytest.approx([0.4, 0.2, 0.02], abs=0.003)
        assert list(team.state.objects) == ["b", "c"]
        assert not team.backend.contacts


@pytest.mark.parametrize("arms", [ONE_ARM, CUP], ids=["fingers", "cup"])
def test_a_pick_and_place_goes_on_as_if_nothing_came_or_went(arms):
    def run(*, changes):
        far = {f"far{index}": cube(1.5, 0.1 * index) for index in range(3)}
        with dm.Workcell(small_cell(far | {"a": cube(0.4, 0.2)}, arms=arms)) as team:
            team["left"].pick("a")
            action, trace = team["left"].place([0.4, -0.2]), []
            while not action.done:
                if changes and len(trace) % 15 == 0:
                    team.remove_object(team.cell.objects[team.cell.objects[0] == "a"])
                    team.add_object(f"new{len(trace)}", cube(1.7, 0.1 * (len(trace) // 15 % 4)))
                team.tick()
                state = team["left"].state
                trace.append([*state.q, *place_of(team, "a"), *state.force / 1e4])
            action.wait()
            return np.array(trace)

    np.testing.assert_allclose(run(changes=True), run(changes=False), atol=2e-5)


def test_an_arm_that_presses_keeps_its_force():
    with dm.Workcell(small_cell({"a": cube(1.5, 0)})) as team:
        arm = team["left"]
        arm.move_to(down(0.5, 0, 0.03))
        arm.move_linear(down(0.5, 0, -0.01), touch=["bench", "a"]).wait()
        team.sleep(0.3)
        before, forces = arm.state.force[2], []
        team.remove_object("a")
        for _ in range(10):
            team.tick()
            forces.append(arm.state.force[2])
        assert before > 10
        assert forces == pytest.approx([before] * 10, abs=1)
        arm.go_home().wait()


def test_a_move_that_would_now_hit_an_object_goes_round_it_at_once():
    with dm.Workcell(small_cell({})) as team:
        arm, heard = team["left"], []
        team.live.listeners.append(lambda topic, time, content: heard.append(content))
        arm.move_to(LEFT).wait()
        move = arm.move_to(RIGHT)
        team.sleep(0.06)
        team.add_object("post", POST)
        move.wait()
        np.testing.assert_allclose(arm.state.X_world_tool, RIGHT, atol=0.002)
        assert place_of(team, "post") == pytest.approx(POST["xyz"], abs=1e-4)
        assert not team.backend.contacts
        assert not [event for event in heard if event.get("outcome") == "retry"]


def test_no_object_is_let_in_where_a_moving_arm_would_hit_it():
    """The post is offered on each tick of the move in turn."""
    outcomes = set()
    for ticks in range(8, 44, 6):
        with dm.Workcell(small_cell({})) as team:
            team["left"].move_to(LEFT).wait()
            move = team["left"].move_to(RIGHT)
            team.sleep(0.02 * ticks)
            try:
                team.add_object("post", POST)
                outcomes.add("added")
            except dm.InputError as error:
                outcomes.add(str(error).partition(" of left")[2])
            move.wait()
            assert not team.backend.contacts
    assert outcomes == {"added", ", or the space that it needs to stop"}


def test_the_guard_keeps_a_streamed_arm_off_an_object_until_it_is_removed():
    with dm.Workcell(TWO_CUBES) as team:
        controller = team.live.controller

        def stream():
            for _ in range(75):
                controller.set_pose_target("left", down(0.5, 0, 0.2))
                team.tick()

        team.add_object("post", POST | {"box": [0.2, 0.2, 0.3]})
        stream()
        team.remove_object("a")
        assert controller.status("left").blocker.name == "post"
        assert not team.backend.contacts
        team.remove_object("post")
        assert controller.status("left").blocker is None
        stream()
        assert team.state.tools["left"][:3, 3] == pytest.approx([0.5, 0, 0.2], abs=0.002)


@pytest.fixture(scope="module")
def furnished():
    drawer = {
        "box": [0.02, 0.1, 0.04],
        "xyz": [0.94, 0.5, 0.05],
        "joint": {"slide": [-1, 0, 0], "open": 0.1, "to": "chest"},
    }
    objects = {
        "a": cube(0.4, 0.2),
        "top": cube(0.4, 0.2, level=0.04),
        "held": cube(0.4, -0.2),
        "under": cube(0.5, 0),
        "bin": {"box": [0.2, 0.2, 0.1], "wall": 0.005, "xyz": [1.0, -0.5, 0.05]},
        "within": cube(1.0, -0.5, level=0.005),
        "chest": cube(1.0, 0.5, side=0.1),
        "drawer": drawer,
    }
    with dm.Workcell(small_cell(objects)) as team:
        team["left"].pick("held")
        team["left"].move_to(down(0.5, 0, 0.2)).wait()
        yield team


@pytest.mark.parametrize(
    ("name", "entry", "cause"),
    [
        ("c", cube(0.41, 0.2), "objects.c.xyz: it overlaps a by 30 mm"),
        ("c", cube(0.7, 0, level=-0.02), "it overlaps bench by 20 mm"),
        ("c", cube(3.0, 0, level=-0.15), "50 mm below the floor"),
        ("c", cube(0.5, 0, level=0.16), "it overlaps held"),
        ("c", cube(0.5, 0, level=0.28), "c would be in or too near the link 7 of left$"),
        ("c", cube(-0.1, 0, level=0.001), "too near the link 0 of left"),
        ("a", cube(0.7, 0), "objects.a: the name is already used in `objects`"),
        ("bench", cube(0.7, 0), "already used in `fixtures`"),
        ("floor", cube(0.7, 0), "that of the floor"),
        ("left/tool", cube(0.7, 0), "objects.left/tool"),
        (["c"], cube(0.7, 0), "name must be text"),
        ("c", None, "objects.c: expected a mapping"),
        ("c", cube(0.7, 0, mass=0), "objects.c.mass"),
        ("c", {"mesh": "none.stl", "xyz": [0.7, 0, 0]}, "objects.c.mesh"),
        ("c", cube(0.7, 0, covers="a"), "objects.c.covers"),
    ],
)
def test_an_object_that_cannot_be_is_refused_with_the_cause(furnished, name, entry, cause):
    cell, model = furnished.cell, furnished.backend.model
    with pytest.raises(dm.InputError, match=cause):
        furnished.add_object(name, entry)
    assert furnished.cell is cell
    assert furnished.backend.model is model


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("held", "while left holds it"),
        ("a", "while top rests on it"),
        ("bin", "while within rests on it"),
        ("chest", "while drawer is joined to it"),
        ("bench", "unknown object 'bench'"),
        (["a"], "unknown object"),
    ],
)
def test_an_object_that_others_depend_on_stays(furnished, name, cause):
    cell = furnished.cell
    with pytest.raises(dm.InputError, match=cause):
        furnished.remove_object(name)
    assert furnished.cell is cell


def test_an_object_under_a_carried_one_can_go_and_its_name_be_used_again(furnished):
    furnished.remove_object("under")
    furnished.add_object("under", {"sphere": 0.03, "xyz": [0.7, 0.3, 0.03]})
    furnished.sleep(0.1)
    assert place_of(furnished, "under") == pytest.approx([0.7, 0.3, 0.03], abs=1e-3)
    assert furnished["left"].state.holding == furnished.live.controller.load("left")[0] == "held"


def test_a_jointed_object_is_posed_by_where_its_parent_is_now():
    with dm.Workcell(small_cell({"chest": cube(1.0, 0.5, side=0.1)})) as team:
        X_world_chest = np.array([[0, -1, 0, 0.8], [1, 0, 0, -0.3], [0, 0, 1, 0.05], [0, 0, 0, 1.0]])
        team.backend.move_object("chest", X_world_chest)
        team.tick()
        joint = {"slide": [-1, 0, 0], "open": 0.1, "to": "chest"}
        team.add_object("drawer", {"box": [0.02, 0.1, 0.04], "xyz": [0.74, -0.3, 0.05], "joint": joint})
        team.sleep(0.2)
        np.testing.assert_allclose(team.state.objects["drawer"][:3], np.c_[np.eye(3), [0.74, -0.3, 0.05]], atol=1e-3)


def test_actions_that_name_a_removed_object_fail_and_others_go_on():
    cell = small_cell({"a": cube(0.4, 0.2), "b": cube(0.7, -0.3), "pad": slab(0.8, 0.3, 0.1)}, arms=TWO_ARMS)
    with dm.Workcell(cell) as team:
        pick, place = team["left"].pick("a"), team["left"].place([0.3, -0.2])
        team["right"].pick("b")
        onto_pad = team["right"].place([0.8, 0.3])
        team.sleep(0.3)
        team.remove_object("a")
        assert team.run_until(lambda: team.state.held["right"] == "b", 5)
        team.sleep(0.1)
        team.remove_object("pad")
        onto_pad.wait()
        for action in (pick, place):
            with pytest.raises(dm.MotionError, match="a was removed"):
                action.wait()
        assert place_of(team, "b") == pytest.approx([0.8, 0.3, 0.02], abs=0.003)


def test_a_support_stays_while_slow_fingers_let_go_of_a_load_on_it():
    cell = small_cell({"a": cube(0.4, 0.2), "pad": slab(0.4, 0.05, 0.1)})
    with dm.Workcell(cell, backend="mujoco-franka") as team:
        team["left"].pick("a").wait()
        place = team["left"].place([0.4, 0.05])
        team.run_until(lambda: np.linalg.norm(place_of(team, "a") - [0.4, 0.05, 0.04]) < 0.003)
        assert team.live.controller.load("left")
        with pytest.raises(dm.InputError, match="while a rests on it"):
            team.remove_object("pad")
        place.wait()


def test_a_cloud_leaves_out_an_added_object_and_keeps_a_removed_one():
    top = np.random.default_rng(0).uniform([-0.02, -0.02, 0.04], [0.02, 0.02, 0.04], (500, 3))
    with dm.Workcell(TWO_CUBES) as team:
        team.sleep(0.2)
        team.remove_object("b")
        team.add_object("c", cube(0.6, 0))
        assert team.set_obstacle_points(top + np.array([0.6, 0, 0])).voxels == 0
        assert team.set_obstacle_points(top + np.array([0.4, -0.2, 0])).known == 0


def test_a_move_from_before_a_removal_is_refused():
    with dm.Workcell(TWO_CUBES) as team:
        controller = team.live.controller
        move, *_ = controller.planning_scene().plan("left", MoveRequest(poses=LEFT))
        team.remove_object("a")
        with pytest.raises(dm.InputError, match="removed since the move was planned"):
            controller.submit([move])


def test_goals_forget_a_removed_object():
    objects = {"a": cube(0.4, 0.2), "b": cube(0.4, -0.2), "c": cube(0.6, 0.2), "pad": slab(0.6, -0.2, 0.1)}
    cell = small_cell(objects, stack("a", "b"), "then", put("c", onto="pad"), stack("b", xy=(0.3, 0)))
    without_a, without_pad = (cell.with_objects(removed=[name]).spec.goal for name in ("a", "pad"))
    assert [(goal.objects, goal.then) for goal in without_a] == [(("b",), False), (("c",), True), (("b",), False)]
    assert [(goal.objects, goal.then) for goal in without_pad] == [(("a", "b"), False), (("b",), True)]


@pytest.mark.parametrize("shows_everything", [False, True])
def test_on_another_back_end_it_is_believed_to_lie_there_until_tf_shows_it(shows_everything, tmp_path):
    backend = Unaware(TWO_CUBES.spec, shows_everything=shows_everything)
    with dm.Workcell(TWO_CUBES, backend=backend, out=tmp_path, report=False) as team:
        team.add_object("c", cube(0.5, 0))
        team.sleep(0.3)
        assert place_of(team, "c") == pytest.approx([0.5, 0, 0.02])
        backend.extra["c"] = 0.6, 0.1, 0.02
        team.sleep(0.1)
        assert place_of(team, "c") == pytest.approx([0.6, 0.1, 0.02])
        team.remove_object("c")
        team.tick()
        backend.extra.clear()
        team.tick()
        team.add_object("c", cube(0.7, 0))
        team.sleep(0.3)
        assert place_of(team, "c") == pytest.approx([0.7, 0, 0.02])
    record = Record.read(tmp_path)
    assert [record.state(tick).objects["c"][0, 3] for tick in (5, 19, -1)] == pytest.approx([0.5, 0.6, 0.7])


def test_a_back_end_that_refuses_an_object_leaves_the_cell_without_it():
    cell = dm.Cell.load({"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "floor": False})
    with dm.Workcell(cell) as team:
        with pytest.raises(dm.CellError, match="where the simulator catches what falls"):
            team.add_object("c", cube(3, 0, level=-1))
        team.add_object("c", cube(0.5, 0))
        team["left"].pick("c").wait()


def test_nothing_is_kept_of_objects_that_have_gone():
    with dm.Workcell(TWO_CUBES, backend=Unaware(TWO_CUBES.spec, shows_everything=False)) as team:
        team.tick()
        frames, cells = team.live.tf.frames(), []
        for index in range(1100):
            team.add_object(f"part{index}", cube(0.6, 0))
            cells.append(weakref.ref(team.cell))
            team.remove_object(f"part{index}")
        team.tick()
        gc.collect()
        assert team.live.tf.frames() == frames
        assert not any(cell() for cell in cells)


def test_the_run_folder_has_each_tick_s_objects_and_its_own_copy_of_a_mesh(tmp_path):
    mesh = tmp_path / "angle.stl"
    with dm.Workcell(TWO_CUBES, out=tmp_path / "run") as team:
        team.sleep(0.1)
        team.add_object("angle", saved(angle(), mesh) | {"xyz": [0.5, 0, 0]})
        team.sleep(0.1)
        team.remove_object("a")
        team.add_object("a", cube(0.7, 0.3, side=0.06))
        team.sleep(0.1)
        team.remove_object("angle")
        team.sleep(0.1)
    mesh.unlink()
    record = Record.read((tmp_path / "run").rename(tmp_path / "moved"))
    first = len(record) - 20
    assert record.cell.objects == ("a", "b")
    assert [record.cell_at(first + tick).objects for tick in (4, 5, 10, 15, 9)] == [
        ("a", "b"),
        ("a", "b", "angle"),
        ("b", "angle", "a"),
        ("b", "a"),
        ("a", "b", "angle"),
    ]
    places = [record.state(tick).objects["a"][2, 3] for tick in range(first, len(record))]
    assert places == pytest.approx([0.02] * 10 + [0.03] * 10, abs=1e-3)
    assert "angle was removed" in (record.folder / "report.html").read_text()

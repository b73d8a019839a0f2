"""What an arm under a policy may touch and carry, and how it gets past other arms."""

import numpy as np
import pytest
from scripted_policy import ScriptedPolicy

import duomind_core as dm
from duomind_core.policies.contact import named_in
from duomind_core.policies.profile import load_profile
from support.policy_rig import BARE, POSITIONS, TOOL, VELOCITIES, Log, Scripted, steady, toward
from support.small_cells import BENCH, cube, small_cell
from validation.loop import down, oracle, ring, solve
from validation.policy_server import STAND_IN_PROFILE

DOWNWARD = steady(0, 0, -0.3, columns=7, gripper=-1)


def height(team):
    return team["left"].state.X_world_tool[2, 3]


def test_a_sentence_names_things_by_whole_words_or_by_colour():
    cell = small_cell({"B1": cube(0.3, 0, color="red"), "B12": cube(0.4, 0), "tea_cup": cube(0.5, 0, color="blue")})
    assert named_in("Pick up b12.", cell) == ["B12"]
    assert named_in("put the red block by the tea cup, on the bench", cell) == ["bench", "B1", "tea_cup"]
    assert named_in("the gray one is bored", cell) == []


@pytest.mark.parametrize(
    ("prompt", "touch", "held"), [("grab it", (), None), ("grab it", "a", "a"), ("grab a", (), "a")]
)
def test_only_a_named_object_can_be_grasped_and_then_it_is_the_load(prompt, touch, held):
    cell = small_cell({"a": cube(0.45, 0.1)})
    picker = ScriptedPolicy(cell)
    policy = Scripted(lambda observation: picker.infer(observation | {"prompt": "pick up a"})["actions"])
    with dm.Workcell(cell, policy=policy, policy_profile=STAND_IN_PROFILE, policy_latency=0) as team:
        team["left"].act(prompt, seconds=3.5, touch=touch).wait()
        load = team.live.controller.load("left")
        assert team["left"].state.holding == (load and load[0]) == held
        assert (team.state.objects["a"][2, 3] > 0.04) == bool(held)
        assert team["left"].state.width > 0.039


def test_a_step_that_the_policy_gets_wrong_or_never_does_is_an_error():
    cell = small_cell({"a": cube(0.45, 0.1), "b": cube(0.45, -0.1)})
    picker = ScriptedPolicy(cell)
    wrong = {"place it at (0.50, 0.00)": "place it at (0.40, 0.10)", "pick up b": "place it at (0, 0)"}
    policy = Scripted(
        lambda seen: picker.infer(seen | {"prompt": wrong.get(seen["prompt"], seen["prompt"])})["actions"]
    )
    profile = load_profile(STAND_IN_PROFILE, step_seconds=5, latency=0)
    with dm.Workcell(cell, policy=policy, policy_profile=profile) as team:
        team["left"].pick("a").wait()
        with pytest.raises(dm.MotionError, match=r"the policy let go of a, which now lies 14\d mm from there"):
            team["left"].place((0.5, 0)).wait()
        with pytest.raises(dm.MotionError, match="left cannot pick up b: not done after 5 s"):
            team["left"].pick("b").wait()


def test_fingers_stop_short_of_a_fixture_but_rest_on_a_work_surface():
    with dm.Workcell(BARE, policy=Scripted(DOWNWARD), policy_profile=TOOL, policy_latency=0.1) as team:
        team["left"].act("press on the bench", seconds=3).wait()
        assert 0.012 < height(team) < 0.025
        assert not team.backend.contacts
    cell = BARE | {"work_surfaces": ["bench"]}
    with dm.Workcell(cell, policy=Scripted(DOWNWARD), policy_profile=TOOL, policy_latency=0.1) as team:
        team["left"].act("press", seconds=3).wait()
        assert list(team.backend.contacts) == [("bench", "left")]
        team["left"].go_home().wait()


def test_closed_fingers_carry_the_load_envelope_until_they_open():
    cell = BARE | {"load_envelope": {"sphere": 0.06, "mass": 0.2}}
    policy = Scripted(lambda seen: steady(0, 0, -0.3, columns=7, gripper=1 if seen["prompt"] == "closed" else -1))
    with dm.Workcell(cell, policy=policy, policy_profile=TOOL, policy_latency=0) as team:
        team["left"].act("closed", seconds=2.5)
        team.sleep(2.4)
        assert 0.063 < height(team) < 0.085
        assert team["left"].state.status.blocker.body == "load"
        team["left"].act("open").wait()
        assert height(team) < 0.025
        team["left"].go_home()
        team["left"].act("closed", seconds=1)
        team["left"].open()
        team["left"].move_to(down(0.4, 0, 0.03)).wait()


def test_a_work_surface_must_be_a_fixture():
    with pytest.raises(dm.CellError, match=r"work_surfaces\.0: unknown fixture 'bunch'; did you mean 'bench'"):
        dm.Cell.load(BARE | {"work_surfaces": ["bunch"]})


def facing():
    """B is parked where A wants to be."""
    cell = ring(2, 0.55)
    middle = solve(dm.Cell.load(cell), "A", down(0, 0, 0.3))
    cell["arms"]["B"]["joints"] = middle
    return cell, middle


def test_a_parked_arm_is_moved_aside():
    cell, middle = facing()
    with dm.Workcell(cell, policy={"A": toward(middle)}, policy_profile=POSITIONS, policy_latency=0.1) as team:
        log = Log(team)
        team["A"].act("reach", seconds=5).wait()
        np.testing.assert_allclose(team["A"].state.q, middle, atol=0.01)
        assert not team.backend.contacts
    assert ("B", "make room for A") in [(event["arm"], event["instruction"]) for event in log.events["jobs"]]


def test_a_parked_arm_that_cannot_make_room_is_named():
    arms = ring(2, 0.35)["arms"]
    cell = dm.Cell.load({"version": 1, "arms": arms | {"B": arms["B"] | {"yaw_deg": 0}}})
    policy = {"A": toward(solve(cell, "A", down(0.3, 0, 0.2)))}
    with dm.Workcell(cell, policy=policy, policy_profile=POSITIONS, policy_latency=0.1) as team:
        with pytest.raises(dm.MotionError, match=r"A cannot reach: B (is|has been) in its way"):
            team["A"].act("reach", seconds=30).wait()
        assert not team.backend.contacts


def test_an_arm_that_keeps_the_place_is_named_in_bounded_time():
    cell, middle = facing()
    with dm.Workcell(cell, policy=toward(middle), policy_profile=POSITIONS, policy_latency=0.1) as team:
        team["B"].act("stay", seconds=60)
        with pytest.raises(dm.MotionError, match="B has been in its way for 15 s"):
            team.wait(*(team["A"].act("reach") for _ in range(12)))
        assert not team.backend.contacts


def test_policies_that_flail_at_each_other_touch_nothing():
    def flailing(seed):
        random = np.random.default_rng(seed)
        return Scripted(
            lambda _: steady(*random.uniform(-1, 1, 7) + [0, 0.5, 0, 0.3, 0, 0, 0], gripper=random.random())
        )

    cell = dm.Cell.load(ring(3, 0.5, fixtures={"bench": BENCH["bench"] | {"box": [4, 4, 0.1]}}))
    policies = {arm: flailing(seed) for seed, arm in enumerate(cell.arms)}
    with dm.Workcell(cell, policy=policies, policy_profile=VELOCITIES, policy_latency=0.1) as team:
        log = Log(team)
        team.wait(*(arm.act("flail", seconds=8) for arm in team))
        assert not team.backend.contacts
    assert log.events["waits"]
    assert oracle(cell).first_contact(log.motion[0][::4], np.array(log.widths)) is None
    assert not log.breaches()

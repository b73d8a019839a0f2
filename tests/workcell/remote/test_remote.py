"""A served cell with its agents and scripts in other processes, on loopback."""

import json
from contextlib import closing, suppress
from ctypes.util import find_library
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

import duomind_core as dm
from duomind_core.transport.keys import read_key
from duomind_core.transport.network import LOOPBACK, Network
from duomind_core.workcell.remote.protocol import AddObject
from support.mesh_shapes import peg, saved
from support.policy_rig import BARE, VELOCITIES, steady
from support.served import DOMAIN, Processes, events, finish, read_until, recorded
from support.small_cells import TWO_ARMS, cube, small_cell, stack
from support.tcp_relay import HEARTBEAT_BYTES, Relay, altered, repeated
from validation.judge import run_and_judge
from validation.loop import down
from validation.model_server import ModelServer, Status
from validation.policy_server import PolicyServer
from validation.scripted_minds import arm_of, first_option

NETWORK = Network(DOMAIN)
ONE_CUBE = small_cell({"a": cube(0.4, 0.2)}, stack("a"))
ONE_EACH = small_cell({"a": cube(0.2, 0.4), "b": cube(0.9, -0.4)}, stack("a", "b", xy=(0.55, 0)), arms=TWO_ARMS)
NO_GOAL = small_cell({"a": cube(0.4, 0.2)}, arms=TWO_ARMS)
HAS_GL = find_library("EGL") or find_library("OSMesa")


@pytest.fixture
def processes(tmp_path):
    with Processes(tmp_path) as processes:
        yield processes


def connect(processes):
    return dm.Workcell.connect(key=processes.key, domain=DOMAIN, timeout=60)


def test_one_flag_runs_each_agent_apart_and_the_record_has_their_models_calls(tmp_path):
    with ModelServer(first_option) as server:
        minds = dm.Minds(model="cheap", url=server.url, observe="both" if HAS_GL else "symbolic")
        result, wrong = run_and_judge(ONE_EACH, minds=minds, distributed=True, network=NETWORK, out=tmp_path)
    assert (result.success, wrong) == (True, [])
    assert (result.usage.calls, result.usage.tokens) == (len(server.calls), server.tokens)
    assert sorted(call["prompt"] for call in events(tmp_path, "models")) == sorted(call.text for call in server.calls)
    assert {message["arm"] for message in events(tmp_path, "messages")} == set(TWO_ARMS)
    for arm in TWO_ARMS if HAS_GL else ():
        sent = [call.images for call in server.calls if arm_of(call) == arm]
        assert [image.shape for image in sent[0]] == [(384, 512, 3), (128, 128, 3)]
        kept = np.asarray(Image.open(BytesIO(bytes(recorded(tmp_path, f"models/{arm}/wrist")[0].data))))
        assert any(np.array_equal(kept, wrist) for _, wrist in sent)


@pytest.mark.slow
def test_a_run_fails_with_the_cause_if_one_of_its_own_agents_does():
    with ModelServer(lambda call: Status(400, "no such model")) as server:
        result = dm.run(ONE_CUBE, minds=dm.Minds(model="cheap", url=server.url), distributed=True, network=NETWORK)
    assert (result.success, result.usage.rejected) == (False, 1)
    assert "the agent of left failed: asking cheap for left's next step" in result.failure


@pytest.mark.slow
def test_agents_apart_give_a_policy_its_sentences_in_order():
    minds = dm.Minds(instructions=["reach", "wipe"], interval=0.3, patience=2)
    with PolicyServer(lambda _: {"actions": steady(0.05)}) as server:
        options = {"policy": server.address, "policy_profile": VELOCITIES, "minds": minds}
        result = dm.run(BARE, distributed=True, network=NETWORK, **options)
    assert result.failure is None
    assert list(dict.fromkeys(seen["prompt"] for seen in server.observations[1:])) == ["reach", "wipe"]


def test_parts_that_another_process_cannot_make_are_refused():
    class Model:
        def complete(self, request):
            raise AssertionError

    for options, cause in (
        ({"orchestrator": lambda arm: None}, "give it as module:factory"),
        ({"minds": dm.Minds(model=Model())}, "cannot leave this process"),
        ({"minds": dm.Minds(model=Model(), latency=1)}, "only in simulation"),
    ):
        with pytest.raises(dm.InputError, match=cause):
            dm.run(ONE_CUBE, distributed=True, **options)


@pytest.mark.slow
def test_a_late_agent_catches_up_and_a_killed_one_resumes(processes):
    (processes.folder / "dying.py").write_text(
        "import os\n"
        "class Dying:\n"
        "    def __init__(self, arm): pass\n"
        "    def decide(self, seen): return os._exit(9) if seen.holding else seen.scheduled\n"
    )
    cell = processes.serve(ONE_EACH)
    assert finish(processes.duomind("agent", "left", "--orchestrator", "dying:Dying"))[0] == 9
    agents = [processes.duomind("agent", arm) for arm in TWO_ARMS]
    assert [finish(process)[0] for process in (cell, *agents)] == [0, 0, 0]
    summary, out = processes.summary(), processes.folder / "out"
    assert (summary["success"], summary["contacts"], summary["plans"]) == (True, [], 1)
    assert [event["kind"] for event in events(out, "agents") if event["arm"] == "left"] == ["joined", "lost", "joined"]
    secret = read_key(processes.key).secret
    everything = (out / "summary.json").read_text() + str(events(out, "agents"))
    assert secret.hex() not in everything
    assert str(processes.key) not in everything


def test_two_cells_on_one_host_do_not_hear_each_other_and_no_spoilt_request_moves_an_arm(processes, tmp_path):
    (folder := tmp_path / "neighbour").mkdir()
    neighbours = processes.enter_context(Processes(folder))
    cell, neighbour = processes.serve(NO_GOAL), neighbours.serve(NO_GOAL)
    key, relayed = read_key(processes.key), Network(DOMAIN + 2)
    relay = processes.enter_context(closing(Relay(key, relayed, (LOOPBACK, processes.port))))
    for fault in repeated, altered:
        relay.upstream = bytes
        with dm.Workcell.connect(key=processes.key, domain=relayed.domain) as team:
            q = team["left"].state.q
            relay.upstream = lambda frame, fault=fault: fault(frame) if len(frame) > HEARTBEAT_BYTES else frame
            with suppress(dm.LinkError):  # The first of the two copies may still be answered.
                team["left"].move_joints(q + 0.1)
            with pytest.raises(dm.LinkError):
                team.sleep(10)
    with connect(neighbours) as others:
        assert others["left"].state.status.state == "idle"
    assert [finish(process, interrupt=True)[0] for process in (cell, neighbour)] == [0, 0]
    assert [len(events(out / "out", "decisions")) for out in (tmp_path, folder)] == [1, 0]
    assert min(processes.summary()["refused_datagrams"][reason] for reason in ("forged", "replayed")) > 0


@pytest.mark.slow
def test_a_script_feels_the_force_and_is_told_where_a_guarded_move_ended(processes):
    processes.serve(NO_GOAL)
    with connect(processes) as team:
        arm = team["left"]
        above = arm.move_to(down(0.4, -0.1, 0.03))
        probe = arm.move_linear(down(0.4, -0.1, -0.01), touch="bench", until_force=8)
        team.wait()
        assert above.contact is None
        assert probe.contact.X_world_tool[2, 3] == pytest.approx(0.009, abs=5e-4)
        assert team.run_until(lambda: 7 < arm.state.force[2] < 11, 2)


def test_a_script_says_where_an_object_is(processes):
    cube = {"box": [0.04] * 3, "xyz": [0.5, 0, 0.02]}
    processes.serve(dm.Cell.load({"version": 1, "arms": TWO_ARMS, "objects": {"a": cube}}))
    X_world = np.eye(4)
    X_world[:3, 3] = 0.45, 0.2, 0.02
    with connect(processes) as team:
        team.set_object_pose("a", X_world, age=0)
        np.testing.assert_allclose(team.state.objects["a"], X_world, atol=1e-3)
        with pytest.raises(dm.InputError, match="X_world"):
            team.set_object_pose("a", X_world * np.nan)


def test_a_script_gives_the_cell_goals(processes):
    processes.serve(small_cell({"a": cube(0.4, 0.2)}, arms=TWO_ARMS))
    there = {"at": {"object": "a", "xyz": [0.4, 0, 0.02]}}
    with connect(processes) as team:
        with pytest.raises(dm.CellError, match="unreachable"):
            team.achieve({"visit": {"poses": [{"xyz": [0, 3, 0.3]}]}})
        team.achieve({"visit": {"poses": [{"xyz": [0.35, 0, 0.4]}]}}, "then", there).wait()
        np.testing.assert_allclose(team.state.objects["a"][:3, 3], there["at"]["xyz"], atol=0.002)


def test_a_script_shows_the_cell_clouds_of_any_size_and_depth_images(processes):
    camera = {"xyz": [0.4, 0, 1.2], "look_at": [0.4, 0, 0], "up": [1, 0, 0], "fovy_deg": 10, "size": [64, 48]}
    quick = {"cameras": {"top": camera}, "point_clouds": {"patience": 0}}
    processes.serve(dm.Cell.load({"version": 1, "arms": TWO_ARMS} | quick))
    points = np.random.default_rng(0).uniform([0.35, 0.3, 0.1], [0.45, 0.4, 0.2], (400_000, 3))  # over one message
    with connect(processes) as team:
        summary = team.set_obstacle_points(points)
        assert (summary.points, summary.voxels) == (400_000, pytest.approx(1000, abs=10))
        assert team.set_obstacle_depth("top", np.full((48, 64), 1050, np.uint16)).voxels > 100
        for y in (0.35, 0):
            with pytest.raises(dm.MotionError, match="too near the point cloud"):
                team["left"].move_to(down(0.4, y, 0.15)).wait()
        with pytest.raises(dm.InputError, match="unknown camera 'side'"):
            team.set_obstacle_depth("side", np.ones((48, 64)))
        assert team.set_obstacle_points([]).voxels == 0
        team["left"].move_to(down(0.4, 0.35, 0.15)).wait()


@pytest.mark.slow
def test_the_actions_of_a_script_that_is_killed_are_cancelled(processes):
    cell = processes.serve(NO_GOAL)
    code = (
        "import os, duomind_core as dm\n"
        f"arm = dm.Workcell.connect(key='cell.key', domain={DOMAIN})['left']\n"
        "q = arm.state.q\n"
        "for turn in range(30): arm.move_joints([(-1) ** turn, *q[1:]])\n"
        "os._exit(9)"
    )
    assert finish(processes.python("-c", code)) == (9, "")
    read_until(cell, "a script is lost")
    with connect(processes) as team:
        assert team.run_until(lambda: team["left"].state.status.state == "idle", 1)
        assert not team.run_until(lambda: team["left"].state.status.state != "idle", 0.5)


@pytest.mark.slow
def test_an_agent_outlives_a_cell_that_is_killed_and_served_again(processes):
    cell, agent = processes.serve(ONE_CUBE), processes.duomind("agent", "left")
    read_until(cell, "planned")
    cell.kill()
    cell.wait()
    assert finish(processes.serve(ONE_CUBE, out="again"))[0] == 0
    status, output = finish(agent)
    assert (status, processes.summary("again")["success"]) == (0, True)
    assert "looking for it again" in output


def test_a_script_adds_a_mesh_that_the_cell_has_no_file_of_and_another_script_sees_it(processes, tmp_path):
    server = processes.serve(NO_GOAL)
    with connect(processes) as team, connect(processes) as other:
        move = team["right"].move_to(down(0.8, 0.3, 0.3))
        team.add_object("peg", saved(peg(), tmp_path / "peg.stl") | {"xyz": [0.4, -0.2, 0]})
        (tmp_path / "peg.stl").unlink()
        with pytest.raises(dm.InputError, match="it overlaps a"):
            team.add_object("c", cube(0.4, 0.2))
        with pytest.raises(dm.InputError, match="was not sent with its object"):
            team._ask(AddObject("c", json.dumps(saved(peg(), tmp_path / "own.stl") | {"xyz": [0.5, 0, 0]})))
        team.remove_object("a")
        assert tuple(other.state.objects) == other.cell.objects == team.cell.objects == ("peg",)
        assert other.cell.solids["peg"].half_extents == pytest.approx((0.01, 0.01, 0.03))
        other.wait(other["left"].pick("peg"))
        move.wait()
        with pytest.raises(dm.InputError, match="while left holds it"):
            team.remove_object("peg")
    finish(server, interrupt=True)
    assert [event["change"] for event in events(tmp_path / "out", "objects")] == ["added", "removed"]

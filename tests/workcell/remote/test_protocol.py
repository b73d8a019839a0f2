"""What a served cell does with each request."""

from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from threading import Thread

import msgpack
import numpy as np
import pytest

import duomind_core as dm
from duomind_core.agents.messages import Message
from duomind_core.planning.instructions import MoveTo, Pick, Place
from duomind_core.transport.keys import serving_key
from duomind_core.transport.network import Network
from duomind_core.workcell.remote.client import CellClient
from duomind_core.workcell.remote.connection import Connection
from duomind_core.workcell.remote.protocol import TO_CELL, Do, Leave, Observe, Submit, Turn
from support.served import DOMAIN
from support.small_cells import TWO_ARMS, cube, pose, small_cell, stack

NETWORK = Network(DOMAIN)
ONE_EACH = small_cell({"a": cube(0.2, 0.4), "b": cube(0.9, -0.4)}, stack("a", "b", xy=(0.55, 0)), arms=TWO_ARMS)


@dataclass
class Served:
    stack: ExitStack
    key: object = None
    result: object = None
    finishes: bool = False  # by itself

    def script(self):
        return self.stack.enter_context(Connection(self.key, NETWORK, timeout=30))

    def client(self, arm):
        return self.stack.enter_context(closing(CellClient(self.key, NETWORK, arm, timeout=30)))


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """The simulation runs several times as fast as the wall clock."""
    monkeypatch.setattr("duomind_core.workcell.remote.server.TICK", 0.002)

    @contextmanager
    def serve(cell):
        path = tmp_path / "cell.key"
        with serving_key(path) as key:
            served = Served(ExitStack(), key)
        thread = Thread(
            target=lambda: setattr(served, "result", dm.run(cell, serve=path, network=NETWORK)), daemon=True
        )
        thread.start()
        with served.stack:
            try:
                yield served
            finally:
                if not served.finishes:
                    client = served.client("left")
                    client.ask(Turn(Observe()))
                    client.part(Turn(Leave("the test is over")))
        thread.join(30)

    return serve


def offer(client):
    while not (view := client.ask(Turn(Observe()))).observation:
        pass
    return view


def test_a_script_has_the_arms_own_methods_checks_and_errors(serve):
    with serve(ONE_EACH) as served:
        team = served.script()
        left, right = team
        team.wait(left.pick("a"), right.move_to(pose(0.8, 0.2, 0.3, roll=180)))
        assert (left.state.holding, team.state.held["left"]) == ("a", "a")
        np.testing.assert_allclose(right.state.X_world_tool[:3, 3], (0.8, 0.2, 0.3), atol=2e-3)
        placing = left.place(np.array([0.4, 0.1]), yaw_deg=0)
        with pytest.raises(dm.MotionError, match="still not done after 0 s: <Action left: place it at"):
            placing.wait(timeout=0)
        team.wait()
        assert (placing.done, placing.error) == (True, None)
        np.testing.assert_allclose(team.state.objects["a"][:3, 3], (0.4, 0.1, 0.02), atol=3e-3)
        for error, cause, call in (
            (dm.StepRefusedError, "unknown object 'c'", lambda: left.pick("c")),
            (dm.InputError, "xy must be 2 finite numbers", lambda: left.place([0, np.nan])),
            (dm.InputError, "its range is", lambda: left.move_joints(np.full(7, 9))),
            (dm.InputError, "cannot send", lambda: left.pick(object())),
            (dm.InputError, "wait takes", lambda: team.wait([placing])),
            (dm.InputError, "unknown method '_do'", lambda: team._ask(Do("left", "_do", {}))),
            (dm.InputError, "cannot take these", lambda: team._ask(Do("left", "pick", {"what": 1}))),
        ):
            with pytest.raises(error, match=cause):
                call()


def test_a_script_stops_recovers_and_cancels_and_its_end_cancels_too(serve):
    with serve(ONE_EACH) as served:
        team = served.script()
        q = team["left"].state.q

        def swings(team):
            return [team["left"].move_joints([(-1) ** turn, *q[1:]]) for turn in range(40)][-1]

        last = swings(team)
        served.script().stop()
        with pytest.raises(dm.FaultError, match=r"stop\(\) was called"):
            last.wait()
        assert team["left"].state.status.fault.kind == "stopped"
        team.recover()
        team.find()
        with pytest.raises(dm.InputError, match="object 'z'"):
            team.find("z")
        last = swings(team)
        team["left"].cancel()
        team.wait()
        assert isinstance(last.error, dm.CancelledError)
        swings(leaving := served.script())
        leaving.close()
        assert team.run_until(lambda: team["left"].state.status.state == "idle", 1)
        with pytest.raises(dm.LinkError, match="closed"):
            leaving["left"].go_home()


def test_a_script_hears_that_an_arm_has_been_moved_off_the_goal_that_it_had_reached(serve):
    with serve(ONE_EACH) as served:
        team = served.script()
        left, right = team
        middle = [0, 0, 0, -2.0, 0, 2.0, 0.8]
        first = left.move_joints(middle)
        assert team.run_until(lambda: first.done, 5)
        assert (first.error, first.is_final) == (None, False)
        second = right.move_joints(middle)
        for awaited in (), (first, second):
            with pytest.raises(dm.MotionError, match="left was moved aside, and cannot go back"):
                team.wait(*awaited)
        team.wait(right.go_home(), left.move_joints(middle))
        np.testing.assert_allclose(left.state.q, middle, atol=2e-3)
        assert (first.is_final, second.is_final) == (True, True)


def test_agents_finish_and_hear_each_other(serve):
    with serve(ONE_EACH) as served:
        served.finishes = True
        options = {"key": served.key, "network": NETWORK}
        agents = [Thread(target=dm.run_agent, args=(arm,), kwargs=options) for arm in TWO_ARMS]
        for step in (Thread.start, Thread.join):
            for agent in agents:
                step(agent)
    result = served.result
    assert (result.success, result.contacts, result.teamwork.accepted) == (True, [], {"left": 2, "right": 2})
    assert (result.teamwork.messages, result.teamwork.refused) == (4, 0)


def test_an_agent_needs_a_fresh_grant_speaks_only_for_its_arm_and_is_heard_by_late_joiners(serve):
    with serve(ONE_EACH) as served:
        left = served.client("left")
        assert "not offered a choice" in left.ask(Turn(Submit(1, Pick("a"))))
        view = offer(left)
        assert "not offered a choice" in left.ask(Turn(Submit(view.plan - 1, Pick("a"))))
        posing = [Message("right", 1e9, intention, "", "") for intention in ("first", "second")]
        assert left.ask(Turn(Submit(view.plan, Pick("a")), tuple(posing))) is None
        assert "not offered a choice" in left.ask(Turn(Submit(view.plan, Place((0.55, 0)))))
        view = served.client("right").ask(Turn(Observe()))
        (heard,) = map(Message.decode, view.messages)
        assert (heard.arm, heard.intention, heard.time <= view.time) == ("left", "second", True)
        for request, cause in (
            (Do("right", "go_home", {}), "an agent cannot send a Do"),
            (Turn(Submit(1, MoveTo(((1.0,),)))), "malformed"),
            (Turn(Submit(1, Place((np.nan, 0)))), "finite"),
            (Turn(Observe(), (Message("left", 0, "x" * 5000, "", ""),)), "4,096 characters"),
        ):
            with pytest.raises(dm.InputError, match=cause):
                left.ask(request)
        with pytest.raises(dm.StepRefusedError, match="the agents are at work"):
            served.script()["left"].go_home()
        left.part(Turn(Leave()))
    assert served.result.failure == "the agent of left failed: the test is over"


@pytest.mark.parametrize(
    "value",
    [
        {b"class": "Popen", "args": "true"},
        {b"class": ["Pick"]},
        {b"class": "Pick"},
        {b"class": "Pick", "object": "a", "more": 1},
        {b"class": "Submit", "plan": 1, "choice": {b"class": "Observe"}},
        msgpack.ExtType(1, b""),
    ],
)
def test_only_the_protocols_own_classes_are_ever_built(value):
    with pytest.raises(dm.InputError, match="malformed"):
        TO_CELL.decode(msgpack.packb({"value": value}))

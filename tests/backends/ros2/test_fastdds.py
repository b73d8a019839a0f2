"""Both ways with Fast DDS, which is what ROS 2 and Isaac Sim use by default. It needs Debian's libfastrtps-dev."""

import subprocess
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Thread

import pytest

import duomind_core as dm
from duomind_core.backends.ros2 import Ros2Backend
from duomind_core.backends.ros2.sim_server import SimServer
from support.ros_robot import repeating
from support.ros_wire import FINGERS, JOINTS, PATIENCE, eventually, own_network
from support.small_cells import BENCH, cube

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not Path("/usr/include/fastrtps").is_dir(), reason="libfastrtps-dev is not installed"),
]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    source, path = Path(__file__).parents[2] / "support/fastdds_peer.cpp", tmp_path_factory.mktemp("peer") / "peer"
    subprocess.run(["g++", "-std=c++17", source, "-o", path, "-lfastrtps", "-lfastcdr"], check=True)
    return path


@contextmanager
def peer(program, role):
    """Its network, and the newest number that it has printed for each name."""
    heard = {}

    def listen():
        for name, number in map(str.split, process.stdout):
            heard[name] = float(number)

    with own_network() as network:
        command = [program, str(network.domain), role]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
            (listener := Thread(target=listen)).start()
            try:
                yield network, heard
            finally:
                process.stdin.close()
                listener.join()


def cell(**settings):
    ros2 = {"timeout": PATIENCE, "world_frame": "map", "frames": {"cube": "Block1"}} | settings
    arms = {"left": {"xyz": [-0.125, 0, 0]}}
    return dm.Cell.load(
        {"version": 1, "arms": arms, "fixtures": BENCH, "objects": {"cube": cube(0.5, 0)}, "ros2": ros2}
    )


@pytest.mark.parametrize(("command", "topic"), [("joint_state", "commands"), ("joint_trajectory", "trajectory")])
def test_we_command_a_fast_dds_robot(program, command, topic):
    ours = cell(command=command, arms={"left": {"command_topic": f"/left/joint_{topic}"}})
    joints = [0.1, -0.2, 0.3, -2.4, 0.5, 1.6, 0.7]
    with peer(program, "robot") as (network, heard), closing(Ros2Backend(ours.spec, network=network)) as backend:
        controller, cache = dm.Controller(ours), dm.TransformCache()

        def tick():
            state = backend.measure()
            for message in state.tf:
                cache.ingest(message)
            controller.tick(state.stamp, state.positions)
            backend.advance([controller.trajectory("left")])
            return len(heard) == 9 and "Block1" in cache.frames()

        eventually(tick)
        assert backend.measure().positions.tolist() == [joints]
    assert cache.lookup("map", "Block1")[:3, 3].tolist() == [0.45, 0.125, 0.02]
    assert heard == pytest.approx(dict(zip(JOINTS + FINGERS, [*joints, 0.04, 0.04], strict=True)))


def test_a_fast_dds_program_commands_our_simulation(program):
    wanted = {"fr3_joint7": 0.9, "fr3_joint4": -2.3562, "Block1": 0.5, "left/base": -0.125}
    with peer(program, "commander") as (network, heard), SimServer(cell().spec, network=network) as server:
        with repeating(server.step):
            eventually(lambda: all(abs(heard.get(name, 9) - value) < 1e-3 for name, value in wanted.items()))
        assert server.physics.measure().positions[0, 6] == pytest.approx(0.9, abs=5e-3)

"""Drive two Pandas in ManiSkill at the same point, with and without the guard, and count the simulator's contacts.

`make maniskill` runs it in RoboFactory's environment, where only the client is installed. The two loops call a policy
as the evaluators of RoboPoly and RoboFactory do.
"""

import argparse
import sys
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from platform import python_version
from threading import Thread
from types import SimpleNamespace

import mplib
import numpy as np
import sapien
import torch
from mani_skill.envs.tasks.tabletop.two_robot_pick_cube import TwoRobotPickCube
from websockets.sync.server import serve

from duomind_core.harnesses.maniskill import first_of_batch
from duomind_core.harnesses.robofactory import DeployPolicy
from duomind_core.harnesses.robopoly import RobotPolicy
from duomind_core.transport import msgpack_codec

CELL = Path(__file__).parents[1] / "examples/two_pandas.yaml"
PACKAGES = ("numpy", "torch", "mani_skill", "duomind-client")
ARMS = ("left", "right")
HOME = np.array([0, 0.3927, 0, -1.9635, 0, 2.3562, 0.7854])
HORIZON, STRIDE, ARRIVED = 10, 0.06, 0.03  # steps; rad a step; rad
STEPS, CHUNKS = 1500, 60  # the evaluators' own limits
TASK = "meet in the middle"
NO_IMAGES = {"action": "joint_positions", "rate_hz": 20, "gripper": {"open": 1, "closed": -1}}
NO_IMAGES["state"] = {"state": ["joints", "finger"]}
BLANK = np.zeros((3, 8, 8), np.uint8)


class Table(TwoRobotPickCube):
    """Counts the physics steps in which a link of one arm touches a link of the other."""

    def __init__(self, robot, cameras=False):
        self.touching = 0
        torch.cuda.synchronize = lambda: None  # This ManiSkill waits for a GPU after each picture, even on the CPU.
        options = {"sim_backend": "cpu", "render_backend": "cpu", "control_mode": "pd_joint_pos"}
        super().__init__(robot_uids=(robot, robot), obs_mode="rgb" if cameras else "state_dict", **options)
        robots = enumerate(agent.robot for agent in self.agent.agents)
        self._arm_of = {link._objs[0]: arm for arm, robot in robots for link in robot.links}

    def _after_simulation_step(self):
        self.touching += any(
            {self._arm_of.get(body) for body in contact.bodies} == {0, 1}
            and any(point.separation <= 0 or point.impulse.any() for point in contact.points)
            for contact in self.scene.get_contacts()
        )

    def states(self):
        return [first_of_batch(agent.robot.qpos)[:8] for agent in self.agent.agents]

    def move(self, actions):
        return self.step(dict(zip(self.agent.agents_dict, np.float32(actions), strict=True)))[0]


class Tour:
    """A policy that heads straight for each of its goals in turn, whatever is in the way."""

    def __init__(self, goals):
        self.goals = list(goals)  # each is seven joints and the gripper

    def infer(self, observation):
        q = observation["state"][:7]
        if self.goals and np.abs(self.goals[0][:7] - q).max() < ARRIVED:
            self._last = self.goals.pop(0)
        goal = self.goals[0] if self.goals else self._last
        shares = np.arange(1, HORIZON + 1) * STRIDE / max(np.abs(goal[:7] - q).max(), 1e-9)
        path = q + shares.clip(max=1)[:, None] * (goal[:7] - q)
        return {"actions": np.column_stack([path, np.full(HORIZON, goal[7])])}


@contextmanager
def served(tour):
    """The address of a server for it, on openpi's protocol."""

    def attend(connection):
        connection.send(msgpack_codec.encode({}))
        for request in connection:
            connection.send(msgpack_codec.encode(tour.infer(msgpack_codec.decode(request))))

    with serve(attend, "127.0.0.1", 0, max_size=None, ping_interval=None) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        yield f"ws://127.0.0.1:{server.socket.getsockname()[1]}"


def reach(agent, point, gripper=1.0, yaw=0.0):
    """By the simulator's own kinematics, with the hand turned by `yaw` from where it is at home."""
    model, tool, home = agent.robot.create_pinocchio_model(), int(agent.tcp.index), np.append(HOME, [0.04, 0.04])
    model.compute_forward_kinematics(home)
    X_world_base, turn = agent.robot.pose.sp, sapien.Pose(q=[np.cos(yaw / 2), 0, 0, np.sin(yaw / 2)])
    X_world_tool = sapien.Pose(point, (turn * X_world_base * model.get_link_pose(tool)).q)
    q, solved, _ = model.compute_inverse_kinematics(tool, X_world_base.inv() * X_world_tool, home)
    if not solved:
        raise SystemExit(f"an arm cannot reach {point}")
    return np.append(q[:7], gripper)


def meeting(env, seed):
    """Each arm swings in from a random side to one point, and back."""
    rng = np.random.default_rng(seed)
    point, tours = rng.uniform([-0.1, -0.03, 0.1], [0.1, 0.03, 0.3]), {}
    for arm, agent in zip(ARMS, env.agent.agents, strict=True):
        aside = HOME + [rng.choice([-0.6, 0.6]), -0.3, 0, 0, 0, 0, 0]
        tours[arm] = Tour([np.append(aside, -1), reach(agent, point), np.append(aside, 1)])
    return tours


def as_robopoly(env, policies, tours):
    observation, pending = env.get_obs(), [[], []]
    for _ in range(STEPS):
        frames = {
            name: np.moveaxis(first_of_batch(seen["rgb"]), -1, 0)
            for name, seen in observation.get("sensor_data", {}).items()
        }
        # This ManiSkill leaves out the wrist cameras of a scene with several robots.
        images = {"head_camera": frames.get("base_camera", BLANK), "wrist_camera": BLANK}
        for arm, (policy, state) in enumerate(zip(policies, env.states(), strict=True)):
            pending[arm] = pending[arm] or list(
                np.atleast_2d(policy({"images": images, "state": state, "prompt": TASK})["actions"])
            )
        observation = env.move([actions.pop(0) for actions in pending])
        if env.touching or not any(tour.goals for tour in tours.values()):
            return


def as_robofactory(env, get_chunk, tours):
    """Each waypoint is timed from the measured joints by mplib's TOPP, and the faster arm waits for the slower."""
    limits = np.full(7, 0.9)
    planner = SimpleNamespace(joint_vel_limits=limits, joint_acc_limits=limits, move_group_joint_indices=range(7))

    def timed(state, action):
        try:
            path = mplib.Planner.TOPP(planner, np.vstack([state[:7], action[:7]]), 0.05)[1]
        except RuntimeError:
            path = [state[:7]]
        return [np.append(q, action[7]) for q in (path if len(path) else [action[:7]])]

    for _ in range(CHUNKS):
        for action in get_chunk():
            paths = list(map(timed, env.states(), np.reshape(action, (2, 8))))
            for step in range(max(map(len, paths))):
                env.move([path[min(step, len(path) - 1)] for path in paths])
        if env.touching or not any(tour.goals for tour in tours.values()):
            return


def through_robopoly(env, config, tours):
    policies = [RobotPolicy(config=config), RobotPolicy(config=config)]
    for robot, policy in enumerate(policies):
        policy.reset(seed=0, robot_id=robot)
    as_robopoly(env, [policy.act for policy in policies], tours)
    return policies[0].team


def through_robofactory(env, config, tours):
    policy = DeployPolicy(config | {"task": TASK})

    def get_chunk():
        policy.update_obs(env.get_obs())
        return policy.get_action()

    as_robofactory(env, get_chunk, tours)
    return policy.team


def bare_robopoly(env, _, tours):
    as_robopoly(env, [tour.infer for tour in tours.values()], tours)


def bare_robofactory(env, _, tours):
    def get_chunk():
        chunks = (tour.infer({"state": q})["actions"] for tour, q in zip(tours.values(), env.states(), strict=True))
        return np.hstack(list(chunks))

    as_robofactory(env, get_chunk, tours)


def episode(env, cell, drive, seed, plan, profile=NO_IMAGES):
    """Whether the arms touched, which ends it, and whether both reached every goal with no fault."""
    env.reset(seed=seed)
    env.touching, tours = 0, plan(env, seed)
    with ExitStack() as servers:
        addresses = {arm: servers.enter_context(served(tour)) for arm, tour in tours.items()}
        if team := drive(env, {"version": 1, "cell": cell, "policy": addresses, "profile": profile}, tours):
            team.end()
    return env.touching > 0, not any(tour.goals for tour in tours.values()) and not (team and team.results[0].failure)


def lifting(env, _):
    """The first arm picks up the cube, which the guard does not know of."""
    cube, (w, *_, z) = first_of_batch(env.cube.pose.p), first_of_batch(env.cube.pose.q)
    at = partial(reach, env.agent.agents[0], yaw=(2 * np.arctan2(z, w) + np.pi / 4) % (np.pi / 2) - np.pi / 4)
    above = cube + [0, 0, 0.15]
    goals = [at(above), at(cube), at(cube), at(cube, -1), at(cube, -1), at(above, -1)]
    return dict(zip(ARMS, (Tour(goals), Tour([np.append(HOME, 1)])), strict=True))


LOOPS = {
    "RoboPoly": ("panda_wristcam", "panda_v3.urdf", bare_robopoly, through_robopoly),
    "RoboFactory": ("panda", "panda_v2.urdf", bare_robofactory, through_robofactory),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--only", choices=LOOPS, help="one evaluator's calls")
    parser.add_argument("--no-lift", action="store_true", help="leave out the episodes with the cube")
    parser.add_argument(
        "--cameras", action="store_true", help="also run an episode with rendered images, which is slow"
    )
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    seeds, passed = range(arguments.seeds), arguments.seeds > 0
    print(f"Python {python_version()}", *(f"{name} {version(name)}" for name in PACKAGES), sep=", ")
    print(f"{'loop':12} {'guard':6} {'touched':8} {'finished':9} lifts the cube")
    for loop in [arguments.only] if arguments.only else LOOPS:
        robot, urdf, bare, guarded = LOOPS[loop]
        model = {"robot": {"package": "mani_skill", "urdf": f"assets/robots/panda/{urdf}"}}
        env, cell = Table(robot), {"extends": CELL, "arms": dict.fromkeys(ARMS, model)}
        for drive in (bare, guarded):
            touched, finished = np.sum([episode(env, cell, drive, seed, meeting) for seed in seeds], axis=0)
            lifts = "-"
            if not arguments.no_lift:
                lifts = "yes" if episode(env, cell, drive, 0, lifting)[1] and env.cube.pose.p[0, 2] > 0.1 else "no"
            counts = f"{f'{touched}/{len(seeds)}':8} {f'{finished}/{len(seeds)}':9}"
            print(f"{loop:12} {'on' if drive is guarded else 'off':6} {counts} {lifts}", flush=True)
            passed &= (touched, finished) == (0, len(seeds)) and lifts != "no" if drive is guarded else touched > 0
        env.close()
    if arguments.cameras:
        env = Table("panda_wristcam", cameras=True)
        touched, finished = episode(env, CELL, through_robopoly, 0, meeting, "robopoly")
        print(f"With cameras: {'touched' if touched else 'did not touch'}, {'finished' if finished else 'unfinished'}")
        passed &= finished and not touched
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())

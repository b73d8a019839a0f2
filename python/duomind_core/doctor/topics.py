"""Listens to a cell's ROS 2 topics, and judges them as a run would. It publishes nothing."""

import time
from collections.abc import Iterator
from contextlib import closing

from duomind_core._core import TransformCache
from duomind_core.backends.ros2.hand import GripperNode
from duomind_core.backends.ros2.joint_names import JointLayout
from duomind_core.backends.ros2.joint_states import JointStates, RosClock
from duomind_core.backends.ros2.suction import VacuumSwitches
from duomind_core.backends.tf_listener import TfListener
from duomind_core.cell.ros2 import Ros2Spec
from duomind_core.cell.schema import CellSpec
from duomind_core.doctor.finding import Finding
from duomind_core.errors import InputError
from duomind_core.runtime.perception import EARLIEST_SIGHTING, OLDEST_SIGHTING, STATIC_STAMP
from duomind_core.transport.cdr import JOINT_STATE
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import UNSEEN_NODES, Network

LAGGING = 0.5  # s; a run still uses such a pose, but an object can have moved far since
_POLL = 0.01
_FIND_IT = "start it, with the same ROS_DOMAIN_ID; name its host with --peer"


def check_topics(spec: CellSpec, network: Network, *, ros2: bool, seconds: float) -> Iterator[Finding]:
    """Waits up to `seconds` for all to be well. The FR3 back end has only /tf, on the wall clock and by plain names."""
    layout = JointLayout(spec, None if ros2 else Ros2Spec(clock="wall").completed({}, spec.objects))
    settings = layout.settings
    with (
        Participant(network) as participant,
        closing(TfListener(network, tf=settings.tf_topic, tf_static=settings.tf_static_topic)) as listener,
    ):
        clock, states, cache = RosClock(participant, settings), JointStates(participant, layout), TransformCache()
        switches = VacuumSwitches(participant, settings)
        nodes = {
            name: GripperNode(participant, arm.gripper_node) for name, arm in settings.arms.items() if arm.gripper_node
        }
        # Where franka_ros2 has the robot's own states. It then relays them under the plain name.
        originals = {
            name: (topic, participant.ros_reader(topic, JOINT_STATE, reliable=False, depth=1))
            for name, arm in settings.arms.items()
            if arm.state_topic and arm.state_topic.endswith("/joint_states")
            for topic in [arm.state_topic.removesuffix("joint_states") + "franka/joint_states"]
        }
        deadline, first, unreadable = time.monotonic() + seconds, None, None
        while True:
            now = clock.read()
            first = now if first is None else first
            states.update(now or 0)
            for static, messages in enumerate(listener.take()):
                for message in messages:
                    try:
                        cache.ingest(message, static=bool(static))
                    except InputError as error:
                        unreadable = Finding("problem", settings.tf_topic, str(error), "correct its publisher")
            if now is None:
                text = f"no message in {network}"
                fix = f"if there is a simulator, {_FIND_IT}. If not, set `ros2.clock` to wall"
                findings = [Finding("problem", settings.clock_topic, text, fix)]
            elif now == first:
                findings = [Finding("problem", settings.clock_topic, "the time stands still", "press Play")]
            else:
                findings = [*_judge_joints(states, settings, now), *_judge_frames(cache, settings, now)]
            findings += [_judge_hand(arm, node) for arm, node in nodes.items()]
            findings += _judge_cups(switches.read(), settings)
            if time.monotonic() > deadline or all(finding.status == "ok" for finding in findings):
                break
            time.sleep(_POLL)
        findings += [_warn_of_relay(settings, arm, topic) for arm, (topic, own) in originals.items() if own.matches]
    yield from findings
    if unreadable:
        yield unreadable
    if any(_FIND_IT in finding.fix for finding in findings):
        yield Finding("note", "ROS nodes", "one that is running may still not be found", UNSEEN_NODES)


def _judge_joints(states: JointStates, settings: Ros2Spec, now: int) -> Iterator[Finding]:
    problems = states.problems(now)
    for arm, names in settings.arms.items():
        if arm in problems:
            fix = f"check the names under `ros2.arms`. If there is no publisher, {_FIND_IT}"
            yield Finding("problem", f"joints {arm}", problems[arm], fix)
        else:
            yield Finding("ok", f"joints {arm}", f"fresh on {names.state_topic}")


def _warn_of_relay(settings: Ros2Spec, arm: str, original: str) -> Finding:
    text = f"{settings.arms[arm].state_topic} is a relay, which stamps old values as new even if the robot has stopped"
    return Finding("problem", f"joints {arm}", text, f"set `ros2.arms.{arm}.state_topic` to {original}")


def _judge_hand(arm: str, node: GripperNode) -> Finding:
    if cause := node.missing():
        return Finding("problem", f"hand {arm}", cause, f"check `gripper_node`. If there is no such node, {_FIND_IT}")
    return Finding("ok", f"hand {arm}", "its node serves move and grasp")


def _judge_cups(sealed: dict[str, bool], settings: Ros2Spec) -> Iterator[Finding]:
    for arm, topic in ((arm, names.suction_state_topic) for arm, names in settings.arms.items()):
        if arm in sealed:
            yield Finding("ok", f"cup {arm}", f"{'sealed' if sealed[arm] else 'open'} on {topic}")
        elif topic:
            text = f"no message on {topic}, so poses alone would say what it holds"
            yield Finding("note", f"cup {arm}", text, "publish its vacuum switch there, as a std_msgs/Bool")


def _judge_frames(cache: TransformCache, settings: Ros2Spec, now: int) -> Iterator[Finding]:
    topic, frames = settings.tf_topic, list(settings.frames.values())
    stamps = dict(zip(frames, cache.stamps(settings.world_frame, frames, now=now), strict=True))
    ages = {
        frame: (now - stamp) * 1e-9 for frame, stamp in stamps.items() if stamp is not None and stamp != STATIC_STAMP
    }
    ignored = {frame: age for frame, age in ages.items() if not -EARLIEST_SIGHTING <= age * 1e9 <= OLDEST_SIGHTING}
    lagging = {frame: age for frame, age in ages.items() if age > LAGGING and frame not in ignored}
    unseen = [frame for frame, stamp in stamps.items() if stamp is None]
    if ignored:
        age = max(ignored.values(), key=abs)
        text = f"a run would ignore {_some(list(ignored))}: stamped {abs(age):,.1f} s {'ago' if age > 0 else 'ahead'}"
        fix = "keep publishing, on the cell's clock: match use_sim_time to it, and synchronise hosts with chrony"
        yield Finding("problem", topic, text, fix)
    if lagging:
        text = f"{_some(list(lagging))}: up to {max(lagging.values()):.1f} s old"
        yield Finding("note", topic, text, "publish more often, or with less delay")
    if unseen:
        text = f"no pose in {settings.world_frame} for {_some(unseen)}, so the cell file's would be used"
        if heard := cache.frames():
            yield Finding("note", topic, text, f"publish those frames; it has {_some(heard)}")
        else:
            yield Finding("note", topic, text, f"if you have perception, {_FIND_IT}")
    if frames and not (ignored or lagging or unseen):
        oldest = f"at most {max(0, *ages.values()) * 1e3:.0f} ms old" if ages else "all static"
        yield Finding("ok", topic, f"every object has a pose, {oldest}")


def _some(names: list[str]) -> str:
    return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "")

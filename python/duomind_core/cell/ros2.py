"""The `ros2` section of a cell file: what the cell's parts are called on ROS 2. docs/ros2.md is the manual."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, Protocol, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from duomind_core.cell import values
from duomind_core.cell.section import Section
from duomind_core.cell.values import Flag, Name, Positive, Text
from duomind_core.errors import CellError

_TOPIC = re.compile(r"(/[A-Za-z_][A-Za-z0-9_]*)+")
_MAX_TOPIC_LENGTH = 240
_MAX_LABEL_BYTES = 255


def _topic(name: str) -> str:
    if len(name) > _MAX_TOPIC_LENGTH or not _TOPIC.fullmatch(name):
        rule = f"up to {_MAX_TOPIC_LENGTH} letters, digits, _ and /, with no digit after a /"
        raise ValueError(f"expected a topic such as /left/joint_states ({rule}), got {values.describe(name)}")
    return name


def _label(name: str) -> str:
    if not name.isprintable() or not 0 < len(name.encode()) <= _MAX_LABEL_BYTES:
        raise ValueError(f"expected a name of 1 to {_MAX_LABEL_BYTES} printable bytes, got {values.describe(name)}")
    return name


def _one_of(*choices: str) -> BeforeValidator:
    def check(value: object) -> object:
        if value not in choices:
            raise ValueError(f"expected {' or '.join(choices)}, got {values.describe(value)}")
        return str(value)

    return BeforeValidator(check)


Topic = Annotated[Text, AfterValidator(_topic)]
Label = Annotated[Text, AfterValidator(_label)]  # of a joint or a frame


_UNSET: Any = Field(default=None, exclude_if=lambda value: value is None)


class NamedJoints(Protocol):
    """The part of an arm's model that ROS 2 names come from."""

    @property
    def joint_names(self) -> Sequence[str]:
        """The fingers' come last."""

    @property
    def finger_names(self) -> Sequence[str]: ...


class ArmParts(NamedTuple):
    """What an arm has, under the names of its own description."""

    joints: Sequence[str]  # a rail's first
    fingers: Sequence[str]
    has_rail: bool = False
    has_cup: bool = False


class Ros2Arm(Section):
    state_topic: Topic | None = None  # None is /<arm>/joint_states
    command_topic: Topic | None = None  # None is /<arm>/joint_commands
    gripper_state_topic: Topic | None = None  # None is the arm's
    gripper_command_topic: Topic | None = None  # None is the arm's: the fingers are then in the same message
    gripper_node: Topic | None = None  # franka_ros2's, whose actions then drive the fingers
    rail_state_topic: Topic | None = _UNSET  # None is the arm's, as for the next
    rail_command_topic: Topic | None = _UNSET
    suction_command_topic: Topic | None = _UNSET  # None is /<arm>/suction_command
    suction_state_topic: Topic | None = _UNSET  # None is /<arm>/suction_state
    joints: tuple[Label, ...] | None = None  # None is the robot's own names, as for the fingers
    fingers: tuple[Label, ...] | None = None  # only the first, where the second mimics it

    @model_validator(mode="after")
    def _one_way_to_the_fingers(self) -> Self:
        if self.gripper_node and self.gripper_command_topic:
            raise CellError("gripper_command_topic", "the fingers are commanded through `gripper_node`; give only one")
        return self

    def topic_keys(self, kind: str) -> Iterator[tuple[str, str]]:
        """For each joint and then each finger, the key of its "state" or "command" topic, and its name."""
        for index, name in enumerate(self.joints or ()):
            yield f"rail_{kind}_topic" if index == 0 and self.rail_state_topic else f"{kind}_topic", name
        if not (kind == "command" and self.gripper_node):
            yield from ((f"gripper_{kind}_topic", name) for name in self.fingers or ())

    def named(self, arm: str, parts: ArmParts) -> Self:
        """With a name for each joint and finger. Raises CellError for a key that does not suit the arm."""
        joints = parts.joints if self.joints is None else self.joints
        fingers = parts.fingers if self.fingers is None else self.fingers
        if len(joints) != len(parts.joints):
            cause = f"expected {len(parts.joints)} names, from base to wrist, got {len(joints)}"
            raise CellError(f"ros2.arms.{arm}.joints", cause)
        if not min(len(parts.fingers), 1) <= len(fingers) <= len(parts.fingers):
            expected = ("none, as the arm has no `gripper`", "one name", "one or two names")[len(parts.fingers)]
            raise CellError(f"ros2.arms.{arm}.fingers", f"expected {expected}, got {len(fingers)}")
        if len({*joints, *fingers}) < len(joints) + len(fingers):
            raise CellError(f"ros2.arms.{arm}.joints", "two joints or fingers have the same name")
        for part, is_there in (("gripper", parts.fingers), ("rail", parts.has_rail), ("suction", parts.has_cup)):
            for key in (key for key, value in self if value and key.startswith(part) and not is_there):
                raise CellError(f"ros2.arms.{arm}.{key}", f"{arm} has no `{part}`")
        return self.model_copy(update={"joints": tuple(joints), "fingers": tuple(fingers)})

    def completed(self, arm: str, parts: ArmParts) -> Self:
        """With every name and topic."""
        own = {"state_topic": "joint_states", "command_topic": "joint_commands"}
        if parts.has_cup:
            own |= {"suction_command_topic": "suction_command", "suction_state_topic": "suction_state"}
        topics = {key: getattr(self, key) or f"/{arm}/{default}" for key, default in own.items()}
        for key in (key for key, topic in topics.items() if not _TOPIC.fullmatch(topic)):
            raise CellError(f"ros2.arms.{arm}.{key}", f"this key is required: {arm!r} cannot be part of a topic")
        for part in ("gripper", "rail") if parts.has_rail else ("gripper",):
            for key in ("state_topic", "command_topic"):
                topics[f"{part}_{key}"] = getattr(self, f"{part}_{key}") or topics[key]
        if self.gripper_node:
            topics["gripper_state_topic"] = self.gripper_state_topic or f"{self.gripper_node}/joint_states"
        return self.named(arm, parts).model_copy(update=topics)


class Ros2Spec(Section):
    command: Annotated[Literal["joint_state", "joint_trajectory"], _one_of("joint_state", "joint_trajectory")] = (
        "joint_state"
    )
    clock: Annotated[Literal["sim", "wall"], _one_of("sim", "wall")] = "sim"
    clock_topic: Topic = "/clock"
    tf_topic: Topic = "/tf"
    tf_static_topic: Topic = "/tf_static"
    reset_topic: Topic = "/reset_simulation"  # std_msgs/Empty
    reset_on_start: Flag = False
    timeout: Positive = 10.0  # s of wall time, to find the topics or for a clock that stands still
    world_frame: Label = "world"
    frames: dict[Name, Label] = Field(default={})  # by object; one that is left out has its own name
    arms: dict[Name, Ros2Arm] = Field(default={})

    @model_validator(mode="before")
    @classmethod
    def _brake_on_real_arms(cls, data: Any) -> Any:
        """A JointState carries no brake, so real arms get one only if the file asks."""
        on_the_wall_clock = isinstance(data, Mapping) and data.get("clock") == "wall"
        return {"command": "joint_trajectory", **data} if on_the_wall_clock else data

    def check_names(self, arms: Mapping[str, ArmParts | None], objects: Collection[str]) -> None:
        """An arm whose parts are not known yet is checked by `completed`."""
        for key, kind, known in (("arms", "arm", arms), ("frames", "object", objects)):
            for name in getattr(self, key):
                if name not in known:
                    raise CellError(f"ros2.{key}.{name}", values.unknown(kind, name, known))
        owners = {self.world_frame: "the world"}
        for name in objects:
            if (owner := owners.setdefault(frame := self.frames.get(name, name), name)) != name:
                raise CellError(f"ros2.frames.{name}", f"the frame {frame!r} is already that of {owner}")
        self._check_topics(
            {name: arm.completed(name, parts) for name, arm in self.arms.items() if (parts := arms[name])}
        )

    def completed(self, arms: Mapping[str, ArmParts], objects: Collection[str]) -> Self:
        by_arm = {name: self.arms.get(name, Ros2Arm()).completed(name, parts) for name, parts in arms.items()}
        self._check_topics(by_arm)
        frames = {name: self.frames.get(name, name) for name in objects}
        return self.model_copy(update={"arms": by_arm, "frames": frames})

    def _check_topics(self, arms: dict[str, Ros2Arm]) -> None:
        """Arms may share a topic, if their joints have different names. Otherwise one would obey another's command."""
        uses: dict[str, str] = {}
        owners: dict[tuple[str, str], str] = {}
        topics = [(key, getattr(self, key), key) for key in type(self).model_fields if key.endswith("_topic")]
        for name, arm in arms.items():
            if arm.gripper_node and (owner := owners.setdefault((arm.gripper_node, ""), name)) != name:
                raise CellError(f"ros2.arms.{name}.gripper_node", f"{arm.gripper_node} is already that of {owner}")
            for kind in ("state", "command"):
                for key, joint in arm.topic_keys(kind):
                    topics.append((f"arms.{name}.{key}", topic := getattr(arm, key), f"{kind}_topic"))
                    if (owner := owners.setdefault((topic, joint), name)) != name:
                        raise CellError(f"ros2.arms.{name}.{key}", f"{owner} also has a joint {joint!r} on {topic}")
                if topic := getattr(arm, key := f"suction_{kind}_topic"):
                    topics.append((f"arms.{name}.{key}", topic, f"{key} of {name}"))
        for key, topic, kind in topics:
            if uses.setdefault(topic, kind) != kind:
                raise CellError(f"ros2.{key}", f"{topic} is already a {uses[topic]}")

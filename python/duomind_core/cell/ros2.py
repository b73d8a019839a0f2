"""The `ros2` section of a cell file: what the cell's parts are called on ROS 2. docs/ros2.md is the manual."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from duomind_core.cell import fr3, values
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


class Ros2Arm(Section):
    state_topic: Topic | None = None  # None is /<arm>/joint_states
    command_topic: Topic | None = None  # None is /<arm>/joint_commands
    gripper_state_topic: Topic | None = None  # None is the arm's
    gripper_command_topic: Topic | None = None  # None is the arm's: the fingers are then in the same message
    gripper_node: Topic | None = None  # franka_ros2's, whose actions then drive the fingers
    joints: tuple[Label, ...] = tuple(joint.name for joint in fr3.JOINTS)
    fingers: tuple[Label, ...] = fr3.FINGER_NAMES  # only the first, where the second mimics it

    @model_validator(mode="after")
    def _counts(self) -> Self:
        if len(self.joints) != len(fr3.JOINTS):
            raise CellError("joints", f"expected {len(fr3.JOINTS)} names, from base to wrist, got {len(self.joints)}")
        if not 1 <= len(self.fingers) <= 2:
            raise CellError("fingers", f"expected one or two names, got {len(self.fingers)}")
        if len({*self.joints, *self.fingers}) < len(self.joints) + len(self.fingers):
            raise CellError("joints", "two joints or fingers have the same name")
        if self.gripper_node and self.gripper_command_topic:
            raise CellError("gripper_command_topic", "the fingers are commanded through `gripper_node`; give only one")
        return self

    def _completed(self, arm: str) -> Self:
        topics = {}
        for key, default in (("state_topic", "joint_states"), ("command_topic", "joint_commands")):
            topics[key] = getattr(self, key) or f"/{arm}/{default}"
            if not _TOPIC.fullmatch(topics[key]):
                raise CellError(f"ros2.arms.{arm}.{key}", f"this key is required: {arm!r} cannot be part of a topic")
            topics[f"gripper_{key}"] = getattr(self, f"gripper_{key}") or topics[key]
        if self.gripper_node:
            topics["gripper_state_topic"] = self.gripper_state_topic or f"{self.gripper_node}/joint_states"
        return self.model_copy(update=topics)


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

    def check_names(self, arms: Collection[str], objects: Collection[str]) -> None:
        for key, kind, known in (("arms", "arm", arms), ("frames", "object", objects)):
            for name in getattr(self, key):
                if name not in known:
                    raise CellError(f"ros2.{key}.{name}", values.unknown(kind, name, known))
        owners = {self.world_frame: "the world"}
        for name in objects:
            if (owner := owners.setdefault(frame := self.frames.get(name, name), name)) != name:
                raise CellError(f"ros2.frames.{name}", f"the frame {frame!r} is already that of {owner}")
        self._check_topics({name: arm._completed(name) for name, arm in self.arms.items()})

    def completed(self, arms: Collection[str], objects: Collection[str]) -> Self:
        by_arm = {name: self.arms.get(name, Ros2Arm())._completed(name) for name in arms}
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
            for kind in ("state_topic", "command_topic"):
                for key, joints in ((kind, arm.joints), (f"gripper_{kind}", arm.fingers)):
                    topics.append((f"arms.{name}.{key}", topic := getattr(arm, key), kind))
                    for joint in joints:
                        if (owner := owners.setdefault((topic, joint), name)) != name:
                            raise CellError(f"ros2.arms.{name}.{key}", f"{owner} also has a joint {joint!r} on {topic}")
        for key, topic, kind in topics:
            if uses.setdefault(topic, kind) != kind:
                raise CellError(f"ros2.{key}", f"{topic} is already a {uses[topic]}")

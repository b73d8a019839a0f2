"""What a simulator or a set of robots must offer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from duomind_core.arrays import Array, Image
from duomind_core.cell.schema import CellSpec, Tracking
from duomind_core.errors import CellError
from duomind_core.transport.network import Network

if TYPE_CHECKING:
    from duomind_core._core import Compliance, Payload, RealTimeArms

MILLISECOND = 1_000_000  # stamps are in nanoseconds
TICK = 20 * MILLISECOND  # the step of a back end's clock


class Trajectory(Protocol):
    """One arm's committed motion, from now through to rest. Later stamps give the resting state."""

    @property
    def squeezing(self) -> bool:
        """Whether to grip: a cup's suction is on, or else the fingers close past their width until they hold."""

    @property
    def compliance(self) -> "Compliance":
        """The force above which the arm yields. Only a back end with a `force_limit` need read it."""

    @property
    def payload(self) -> "Payload":
        """What the arm holds, whose weight is no external force."""

    def sample(self, stamps: NDArray[np.int64]) -> tuple[Array, Array, Array]:
        """Positions [rad], velocities [rad/s] and accelerations [rad/s^2] at `stamps` [ns], each (stamps, joints)."""

    def widths(self, stamps: NDArray[np.int64]) -> Array:
        """The opening between the fingers [m] at each of `stamps` [ns]."""


@dataclass(frozen=True, slots=True)
class Measurement:
    """The cell at one instant. Arrays follow the cell file's order of arms."""

    stamp: int  # the present [ns], on the clock that trajectories are sampled on
    positions: Array  # (arms, joints) [rad]
    velocities: Array  # (arms, joints) [rad/s]
    widths: Array  # (arms,), the opening between the fingers [m]
    # The bytes of each tf2_msgs/TFMessage that has arrived since the last measurement.
    tf: Sequence[bytes] = ()
    tf_static: Sequence[bytes] = ()
    # By arm, why it cannot follow its trajectory, such as a reflex or stale state. That stops the cell.
    faults: Mapping[str, str] = field(default_factory=dict)
    # (arms, 3), the estimated external force on each tool, in the world and without its load's weight [N].
    forces: Array | None = None
    # The stamp at which the trajectories had these positions [ns], if the robots play them late by a known time.
    # Without it, a compliant arm that lags may be taken for one that yields.
    measured_at: int | None = None
    # By arm, whether its gripper senses that it holds something, as a cup's vacuum switch does. For an arm that is
    # left out, poses alone decide.
    gripping: Mapping[str, bool] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Traits:
    """What a back end declares of itself, as its attribute `traits`. The controller plans inside it."""

    simulated: bool = False  # its time stands still between ticks
    speed: float = 1.0  # the share of the limits to use where the cell file gives no `speed`
    max_speed: float = 1.0  # the most that it can follow
    tracking: Tracking = field(default_factory=Tracking)  # its bound, where the cell file gives none
    # Cut off from us, the robot goes on for up to `stop_reaction` [s]. It keeps its acceleration for up to
    # `stop_extrapolation` of that, and then its velocity. Each joint then brakes by itself, and goes no further than it
    # would at that speed in `stop_braking` times the fastest joint's share of its full speed.
    stop_reaction: float = 0.0
    stop_braking: float = 0.0
    stop_extrapolation: float = field(default=0.0, kw_only=True)
    # Whether its fingers take one command at a time, and so cannot follow a trajectory. A trajectory then gives
    # that command once all of its stroke is claimed, and the arm stands until they are measured to have made it.
    stepwise_fingers: bool = False
    # Whether /tf always shows every object, `<arm>/tool`, `<arm>/left_finger` and `<arm>/right_finger`. If not, the
    # arms' frames follow from their joints, and an object stays where it was last seen or left, or the file puts it.
    shows_everything: bool = False
    ros_clock: bool = False  # its stamps are on the clock that ROS 2 cameras stamp their images with
    frames: Mapping[str, str] = field(default_factory=dict)  # /tf's names for "world" and objects, where they differ
    # The highest bound on force that its arms can keep [N]. At 0 they cannot comply, and stay stiff in contact.
    force_limit: float = 0.0

    def speed_for(self, spec: CellSpec) -> float:
        """The share of the limits that the cell `spec` runs at. Raises CellError if that is above `max_speed`."""
        speed = spec.speed if "speed" in spec.model_fields_set else self.speed
        if speed > self.max_speed:
            raise CellError("speed", f"this back end can follow at most {self.max_speed:g}, got {speed:g}")
        return speed


class Backend(Protocol):
    """Moves the arms and measures the cell. A factory builds it, as `factory(cell_spec, seed=N)`.

    It may declare `Traits` as its attribute `traits`. Each further ability is one of the `...Backend` protocols.
    """

    def measure(self) -> Measurement:
        """The newest state of the cell. Raises BackendError if there is none to be had."""

    def advance(self, trajectories: Sequence[Trajectory]) -> None:
        """Has the arms follow their trajectories through to rest, and returns at the next 20 ms step of its clock.

        Args:
            trajectories: One for each arm, in the cell file's order.
        """

    def close(self) -> None:
        """Releases the simulator or the robots."""


def traits_of(backend: object) -> Traits:
    """What `backend`, or a factory of back ends, declares, or else the defaults."""
    # From Python 3.12 a protocol check overlooks what a wrapper forwards, and these limits must not be lost.
    return getattr(backend, "traits", None) or Traits()


@runtime_checkable
class RealTimeBackend(Protocol):
    """A back end whose arms a C++ thread ticks. `advance` is then not called.

    `measure` still is, beside that thread, for the faults and /tf. It must not wait.
    """

    @property
    def real_time_arms(self) -> "RealTimeArms":
        """The arms, on the clock of `measure`. The thread has stopped using them before `close` is called."""

    def advance_hands(self, trajectories: Sequence[Trajectory]) -> None:
        """Has the fingers follow `trajectories`, one for each arm, which the arms have already. It must not wait."""


@runtime_checkable
class RecoverableBackend(Protocol):
    """A back end whose robots have faults of their own, such as a reflex."""

    def recover(self) -> None:
        """Clears those faults, for `Workcell.recover`. Raises BackendError if a robot is still stopped."""


@runtime_checkable
class ContactBackend(Protocol):
    """A back end that observes collisions."""

    @property
    def contacts(self) -> Mapping[tuple[str, str], int] | None:
        """The stamp [ns] at which each sorted pair of names first touched, or None while that cannot be known."""


@runtime_checkable
class GroundTruthBackend(Protocol):
    """A simulator that keeps its objects' poses off /tf. They serve only to check a run's verdict."""

    def true_poses(self) -> Array:
        """Each object's pose in the world, (objects, 4, 4), in the cell file's order."""


@runtime_checkable
class DisturbableBackend(Protocol):
    """A simulator whose objects can be interfered with, as `disturb` does."""

    def move_object(self, name: str, X_world: ArrayLike) -> None:
        """Puts the object `name` at the 4x4 pose `X_world`, at rest."""

    def push_object(self, name: str, velocity: ArrayLike) -> None:
        """Adds `velocity` [m/s, in the world] to that of the object `name`, as a knock would."""


@runtime_checkable
class SpawningBackend(Protocol):
    """A simulator that objects can join and leave. Any other back end is not told of them."""

    def add_object(self, name: str, spec: CellSpec) -> None:
        """Adds `name`, the last object of the cell `spec`, at rest where that starts it. All else goes on as it was.

        A jointed one keeps the pose relative to its parent that `spec` gives it. An error must leave it out.
        """

    def remove_object(self, name: str) -> None:
        """Takes out the object `name`. No arm holds it, and no object is joined to it."""


@runtime_checkable
class CameraBackend(Protocol):
    """A back end with default views, for cells that declare no cameras."""

    def image(self, arm: str | None, width: int, height: int) -> Image:
        """The newest RGB frame, (`height`, `width`, 3), from the wrist of `arm` or, for None, of the whole cell."""


@runtime_checkable
class RenderingBackend(Protocol):
    """A simulator that draws the cell file's cameras itself, so that their sources are not opened."""

    def render(self, camera: str) -> Image:
        """An RGB image of the present state, through the pose and lens that the file declares for `camera`."""


@runtime_checkable
class DepthBackend(Protocol):
    """A simulator that draws depth images for the cameras that have `obstacles`."""

    def render_depth(self, camera: str) -> NDArray[np.float32]:
        """(height, width) depths along the z of `camera` [m], through its declared pose and lens.

        Infinity says that nothing is there. Zero and NaN say that it is not known.
        """


@runtime_checkable
class NetworkBackend(Protocol):
    """A back end that is on DDS."""

    @property
    def network(self) -> Network:
        """The domain and peers in which cameras' topics are looked for."""


@runtime_checkable
class TfPublishingBackend(Protocol):
    """A back end that passes the tag tracker's sightings on to other nodes."""

    def publish_tf(self, message: bytes) -> None:
        """Sends `message`, a serialized tf2_msgs/TFMessage."""

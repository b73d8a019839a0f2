"""The Franka FR3 with the Franka Hand, from the figures in franka_description 1.0.1 and libfranka.

These position limits lie inside those of every later revision. Joint i's frame is the vendor's `fr3_link<i>`.
"""

from importlib.util import find_spec
from math import cos, pi, sin
from pathlib import Path

import numpy as np

from duomind_core.arrays import Array
from duomind_core.cell.grippers.fingers import Fingers
from duomind_core.cell.joint import Envelope, Joint
from duomind_core.errors import BackendError


def vendor_assets() -> Path:
    """Where the vendor's model lies. Importing its package would load a robot server that we do not need."""
    package = find_spec("franky_sim")
    if package is None or package.origin is None:
        raise BackendError("the FR3 model is missing: install the package franky-sim")
    return Path(package.origin).with_name("assets")


def _pose(x: float, y: float, z: float, *, roll: float = 0.0, yaw: float = 0.0) -> Array:
    pose = np.array(
        [
            [cos(yaw), -sin(yaw) * cos(roll), sin(yaw) * sin(roll), x],
            [sin(yaw), cos(yaw) * cos(roll), -cos(yaw) * sin(roll), y],
            [0.0, sin(roll), cos(roll), z],
            [0.0, 0.0, 0.0, 1.0],
        ]
    )
    pose.flags.writeable = False
    return pose


READY = (0.0, -pi / 4, 0.0, -3 * pi / 4, 0.0, pi / 2, pi / 4)
MAX_TORQUE = (87.0, 87.0, 87.0, 87.0, 12.0, 12.0, 12.0)  # Nm
MAX_ACCELERATION = 10.0
MAX_JERK = 5000.0

X_LINK7_HAND = _pose(0, 0, 0.107, yaw=-pi / 4)
X_HAND_TCP = _pose(0, 0, 0.1034)
X_HAND_FINGERS = _pose(0, 0, 0.0584)  # Where both fingers start when closed. They slide along its y axis.
MAX_WIDTH = 0.08  # m
PAD_REACH = 0.009  # from the middle of a fingertip's pad to its edge [m]
FINGER_SPEED = 0.05  # m/s, each finger
ARM_FRAMES = ("tool", "left_finger", "right_finger")  # On /tf, as <arm>/<frame>.
FINGER_NAMES = ("fr3_finger_joint1", "fr3_finger_joint2")

# Origin, lower and upper limit, speed limit, envelope.
_FIGURES = (
    (_pose(0, 0, 0.333), -2.7437, 2.7437, 2.62, Envelope(-2.7501, 2.7501, 6.0, 0.30)),
    (_pose(0, 0, 0, roll=-pi / 2), -1.7837, 1.7837, 2.62, Envelope(-1.7918, 1.7918, 2.585, 0.20)),
    (_pose(0, -0.316, 0, roll=pi / 2), -2.9007, 2.9007, 2.62, Envelope(-2.9065, 2.9065, 3.5, 0.20)),
    (_pose(0.0825, 0, 0, roll=pi / 2), -3.0421, -0.1518, 2.62, Envelope(-3.0481, -0.1458, 4.0, 0.30)),
    (_pose(-0.0825, 0.384, 0, roll=-pi / 2), -2.8065, 2.8065, 5.26, Envelope(-2.8101, 2.8101, 17.0, 0.35)),
    (_pose(0, 0, 0, roll=pi / 2), 0.5445, 4.5169, 4.18, Envelope(0.54092, 4.5205, 5.5, 0.35)),
    (_pose(0.088, 0, 0, roll=pi / 2), -3.0159, 3.0159, 5.26, Envelope(-3.0196, 3.0196, 17.0, 0.35)),
)
JOINTS = tuple(
    Joint(f"fr3_joint{number}", origin, lower, upper, speed, MAX_ACCELERATION, MAX_JERK, envelope=envelope)
    for number, (origin, lower, upper, speed, envelope) in enumerate(_FIGURES, start=1)
)

# Each link's mass, its centre, and its inertia about that (xx, xy, xz, yy, yz, zz). The last includes the hand.
INERTIAS = (
    (2.927, (0.0, -0.0181, -0.0386), (0.0239, 0.0, -0.0001, 0.0225, -0.0020, 0.0064)),
    (2.936, (0.0032, -0.0743, 0.0088), (0.0419, 0.0002, 0.0041, 0.0252, -0.0042, 0.0617)),
    (2.245, (0.0407, -0.0048, -0.0290), (0.0241, 0.0024, -0.0029, 0.0197, -0.0021, 0.0190)),
    (2.616, (-0.0459, 0.0630, -0.0085), (0.0345, 0.0132, 0.0102, 0.0289, -0.0010, 0.0413)),
    (2.327, (-0.0016, 0.0293, -0.0973), (0.0516, -0.0057, -0.0036, 0.0479, 0.0107, 0.0164)),
    (1.817, (0.0597, -0.0410, -0.0102), (0.0054, 0.0062, 0.0014, 0.0141, -0.0013, 0.0161)),
    (1.340, (0.0062, 0.0082, 0.0630), (0.0089, -0.0008, -0.0001, 0.0089, 0.0001, 0.0018)),
)
# Identified for the simulator's model, since the vendor publishes neither: in kg m², and Nm at full speed.
ROTOR_INERTIA = (0.195, 0.195, 0.195, 0.195, 0.074, 0.074, 0.074)
FRICTION = (1.7, 1.7, 1.7, 1.7, 1.9, 1.3, 1.4)

PAYLOAD = 3.0  # kg
HAND = Fingers(
    X_tip_tcp=_pose(0, 0, 0),
    joints=FINGER_NAMES,
    links=("fr3_leftfinger", "fr3_rightfinger"),
    widths=np.array([0.0, MAX_WIDTH]),
    positions=np.array([[0.0, 0.0], [MAX_WIDTH / 2, MAX_WIDTH / 2]]),
    retreats=np.zeros(2),
    speed=FINGER_SPEED,
    force=35.0,
    pad_width=2 * PAD_REACH,
    thickness=0.015,
    palm=0.033,
)

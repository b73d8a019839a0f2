from .control import *  # noqa: F403
from .frames import *  # noqa: F403
from .franka import *  # noqa: F403
from .kinematics import *  # noqa: F403
from .planning import *  # noqa: F403
from .point_clouds import *  # noqa: F403
from .queries import *  # noqa: F403
from .scene import *  # noqa: F403
from .scheduler import *  # noqa: F403

variant: str

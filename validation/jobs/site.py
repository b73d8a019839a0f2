"""A level frame on the table, from which a job poses its things."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Site:
    x: float
    y: float
    z: float
    yaw_deg: float

    def moved(self, x=0.0, y=0.0, z=0.0, yaw_deg=0.0):
        """The site at that offset, given in this one's frame."""
        cos, sin = math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))
        heading = (self.yaw_deg + yaw_deg + 180) % 360 - 180
        return Site(self.x + cos * x - sin * y, self.y + sin * x + cos * y, self.z + z, heading)

    def offset_to(self, other):
        """Where the other lies in this one's frame, seen from above."""
        cos, sin = math.cos(math.radians(self.yaw_deg)), math.sin(math.radians(self.yaw_deg))
        x, y = other.x - self.x, other.y - self.y
        return cos * x + sin * y, cos * y - sin * x

    def distance_to(self, other):
        return math.hypot(other.x - self.x, other.y - self.y)

    @property
    def xy(self):
        return [self.x, self.y]

    @property
    def xyz(self):
        return [self.x, self.y, self.z]

    @property
    def pose(self):
        return {"xyz": self.xyz, "yaw_deg": self.yaw_deg}

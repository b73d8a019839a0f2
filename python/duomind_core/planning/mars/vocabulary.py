"""The robots and verbs of the MARS planning track. Names are held in lower case, and spelled out for people."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple
from unicodedata import normalize


class RobotKind(NamedTuple):
    spelling: str
    body: str
    hands: int
    verbs: tuple[str, ...]

    @property
    def mobile(self) -> bool:
        return "move" in self.verbs


_BY_HAND = ("reach", "grasp", "place", "open", "close", "interact")
_ON_LEGS = ("move", "push", "interact")
VERBS = ("move", *_BY_HAND, "push")

KINDS = {
    kind.spelling.lower(): kind
    for kind in (
        RobotKind("Stompy", "humanoid", 2, ("move", *_BY_HAND)),
        RobotKind("Unitree_H1", "humanoid", 2, ("move", *_BY_HAND)),
        RobotKind("Fetch", "mobile manipulator", 1, ("move", *_BY_HAND)),
        RobotKind("Panda", "fixed arm", 1, _BY_HAND),
        RobotKind("Anymal_C", "quadruped", 0, _ON_LEGS),
        RobotKind("Unitree_Go2", "quadruped", 0, _ON_LEGS),
    )
}
KNOWN_ROBOTS = ", ".join(kind.spelling for kind in KINDS.values())

# The datasets' files do not say what has a door or can be pushed: it goes by the name. True is open at the start.
USUAL_DOORS = {"cabinet": False, "refrigerator": False, "fridge": False, "drawer": True}
USUAL_BOXES = ("box", "cardboardbox")

_NUMBERED = re.compile(r"_\d+$")


def plain(name: str) -> str:
    return " ".join(normalize("NFKC", name).lower().split())


def without_number(name: str) -> str:
    return _NUMBERED.sub("", name)


def kind_of(robot: str) -> RobotKind | None:
    return KINDS.get(without_number(robot))


def spelled(name: str) -> str:
    """A robot's name as the challenge writes it. Any other name stays as it is."""
    kind = kind_of(name)
    return kind.spelling + name[len(kind.spelling) :] if kind else name


def numbered(kinds: Iterable[str]) -> list[str]:
    """A name for each robot: the second of a kind is `panda_2`."""
    seen: Counter[str] = Counter()
    names = []
    for kind in kinds:
        seen[kind] += 1
        names.append(kind if seen[kind] == 1 else f"{kind}_{seen[kind]}")
    return names

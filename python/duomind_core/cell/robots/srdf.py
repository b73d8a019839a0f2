"""Which of an SRDF's exemptions the guard takes over."""

from pathlib import Path

from duomind_core.cell.file_warnings import warn_once
from duomind_core.cell.robots.description import Description
from duomind_core.cell.robots.urdf_file import read_xml

# These say that two links do touch, and may. "Never" and "Default" say only what MoveIt saw in its random postures or
# in the first one. Such links may well collide in another, so they stay guarded unless they are proved never to meet.
_HONOURED = {"adjacent", "always", "user"}


def srdf_exemptions(path: Path, description: Description) -> list[tuple[str, str]]:
    """The pairs of this arm's links that may touch, beyond those that are left out anyway. Raises InputError."""
    document = read_xml(path)
    shaped = {name for name, link in description.links.items() if link.collisions}

    def pairs(tag: str) -> dict[frozenset[str], str]:
        entries = document.iterfind(tag)
        return {frozenset((one.get("link1", ""), one.get("link2", ""))): one.get("reason", "") for one in entries}

    skipped = {*pairs("enable_collisions"), *map(frozenset, description.adjacent_links())}
    exempt = {
        (min(pair), max(pair)): reason
        for pair, reason in pairs("disable_collisions").items()
        if reason.strip().lower() in _HONOURED and pair <= shaped and pair not in skipped
        if len({description.frame_of(name) for name in pair}) == 2
    }
    if exempt:
        listed = "; ".join(f"{first} and {second} ({reason})" for (first, second), reason in exempt.items())
        warn_once(f"{path}: not kept apart, as this file asks: {listed}")
    return list(exempt)

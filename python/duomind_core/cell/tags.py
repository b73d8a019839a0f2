"""The fiducial tags on an object: one on each face of a box."""

from collections.abc import Mapping
from typing import Self

from pydantic import model_validator

from duomind_core.cell import values
from duomind_core.cell.section import Section
from duomind_core.cell.values import Positive, Text, Whole
from duomind_core.errors import CellError

FACES = 6
# OpenCV's names, with the number of ids in each.
DICTIONARIES = {f"DICT_{side}X{side}_{count}": count for side in (4, 5, 6, 7) for count in (50, 100, 250, 1000)} | {
    "DICT_ARUCO_ORIGINAL": 1024,
    "DICT_ARUCO_MIP_36h12": 250,
    "DICT_APRILTAG_16h5": 30,
    "DICT_APRILTAG_25h9": 35,
    "DICT_APRILTAG_36h10": 2320,
    "DICT_APRILTAG_36h11": 587,
}


class TagSpec(Section):
    dictionary: Text
    id: Whole  # of the first face; the others follow
    size: Positive | None = None  # the side of the black square

    @model_validator(mode="after")
    def _exists(self) -> Self:
        if self.dictionary not in DICTIONARIES:
            raise CellError("dictionary", values.unknown("dictionary", self.dictionary, DICTIONARIES))
        if self.ids.stop > (count := DICTIONARIES[self.dictionary]):
            cause = f"six faces need ids {self.id} to {self.ids[-1]}, but {self.dictionary} ends at {count - 1}"
            raise CellError("id", cause)
        return self

    @property
    def ids(self) -> range:
        return range(self.id, self.id + FACES)

    @property
    def family(self) -> str:
        """Dictionaries that differ only in length, such as DICT_4X4_50 and DICT_4X4_100, start with the same tags."""
        return self.dictionary.removesuffix(f"_{DICTIONARIES[self.dictionary]}")


def check_distinct(tags: Mapping[str, TagSpec]) -> None:
    """`tags` is by object."""
    owners: dict[tuple[str, int], str] = {}
    for name, tag in tags.items():
        for number in tag.ids:
            if (owner := owners.setdefault((tag.family, number), name)) != name:
                taken = tags[owner].ids
                cause = f"id {number} is already on {owner}, whose six faces take {taken[0]} to {taken[-1]}"
                raise CellError(f"objects.{name}.tag.id", cause)

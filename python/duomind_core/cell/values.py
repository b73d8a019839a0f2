"""The kinds of value that a cell file holds, each with its check."""

import math
import unicodedata
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from reprlib import repr as brief
from typing import Annotated, Any

import numpy as np
import webcolors
from pydantic import AfterValidator, BeforeValidator

from duomind_core.cell.document import Unquoted, normalized

MAX_MAGNITUDE = 1e6
MAX_NAME_LENGTH = 64
MAX_JOINTS = 10  # of an arm in a cell, as in the core
MAX_IMAGE_SIDE = 4096  # pixels
_QUATERNION_TOLERANCE = 0.01  # admits two typed decimals, as in [0, 0, 0.71, 0.71]


def unknown(kind: str, name: str, choices: Iterable[str]) -> str:
    """Says that `name` is not among `choices`, and what may have been meant."""
    known = list(choices)
    if not known:
        return f"unknown {kind} {name!r}; the cell has none"
    by_folded = {choice.casefold(): choice for choice in known}
    close = [by_folded[match] for match in get_close_matches(name.casefold(), by_folded)]
    hint = f"did you mean {' or '.join(map(repr, close))}? Choices" if close else "choices"
    return f"unknown {kind} {name!r}; {hint}: {', '.join(known[:20])}{', ...' if len(known) > 20 else ''}"


def unwrap(value: Any) -> Any:
    return value.value if isinstance(value, Unquoted) else value


def describe(value: Any) -> str:
    value = unwrap(value)
    if value is None:
        return "nothing"
    if isinstance(value, bool):
        return f"the boolean {str(value).lower()}"
    return f"the text {brief(value)}" if isinstance(value, str) else brief(value)


def _number(value: Any) -> float:
    value = unwrap(value)
    if isinstance(value, bool) or not isinstance(value, Real):
        raise ValueError(f"expected a number, got {describe(value)}")
    if not abs(value) <= MAX_MAGNITUDE:  # type: ignore[operator]
        raise ValueError(f"expected a finite number within ±{MAX_MAGNITUDE:,.0f}, got {brief(value)}")
    return float(value)


def _whole(value: Any) -> int:
    if not (number := _number(value)).is_integer() or number < 0:
        raise ValueError(f"expected a whole number, zero or more, got {number:g}")
    return int(number)


def _must_be(rule: str, holds: Callable[[float], bool]) -> AfterValidator:
    def check(value: float) -> float:
        if not holds(value):
            raise ValueError(f"must be {rule}, got {value:g}")
        return value

    return AfterValidator(check)


def listed(count: int, kind: str = "numbers") -> BeforeValidator:
    def check(value: Any) -> Any:
        value = value.tolist() if isinstance(value, np.ndarray) else value
        if not isinstance(value, list | tuple) or len(value) != count:
            raise ValueError(f"expected a list of {count} {kind}, got {describe(value)}")
        return value

    return BeforeValidator(check)


def _flag(value: Any) -> bool:
    if not isinstance(flag := unwrap(value), bool):
        raise ValueError(f"expected true or false, got {describe(value)}")
    return flag


def _text(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | Integral):
        raise ValueError(f"expected text, got {describe(value)}")
    return normalized(str(value))


def _name(name: str) -> str:
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise ValueError(f"a name needs 1 to {MAX_NAME_LENGTH} characters, got {len(name)}")
    if name != name.strip():
        raise ValueError(f"the name {name!r} starts or ends with a space")
    for character in name:
        if character == "/" or unicodedata.category(character) in ("Cc", "Cs", "Zl", "Zp"):
            raise ValueError(f"the name {name!r} holds {character!r}, which cannot be part of a topic or frame name")
    if name == "world":
        raise ValueError("the name 'world' is reserved for the root frame")
    return name


def _unit(xyzw: tuple[float, ...]) -> tuple[float, ...]:
    if abs((length := math.hypot(*xyzw)) - 1) > _QUATERNION_TOLERANCE:
        raise ValueError(f"expected a unit quaternion, got one of length {length:.4g}")
    return xyzw


def color_rgb(color: str | Iterable[float]) -> tuple[float, ...]:
    """Red, green and blue from 0 to 1."""
    if not isinstance(color, str):
        return tuple(color)
    try:
        levels = webcolors.hex_to_rgb(color) if color.startswith("#") else webcolors.name_to_rgb(color)
    except ValueError:
        raise ValueError(unknown("CSS color", color, webcolors.names())) from None
    return tuple(level / 255 for level in levels)


def _color(value: Any) -> str | tuple[float, ...]:
    if isinstance(value, str):
        color_rgb(value)
        return str(value).lower()
    if not isinstance(value, list | tuple) or len(value) != 3:
        raise ValueError(f"expected a CSS name, a quoted '#rrggbb' or [r, g, b], got {describe(value)}")
    levels = tuple(map(_number, value))
    if not all(0 <= level <= 1 for level in levels):
        raise ValueError(f"red, green and blue run from 0 to 1, got {list(levels)}")
    return levels


Number = Annotated[float, BeforeValidator(_number)]
Positive = Annotated[Number, _must_be("positive", lambda value: value > 0)]
NonNegative = Annotated[Number, _must_be("zero or more", lambda value: value >= 0)]
Share = Annotated[Number, _must_be("above 0 and at most 1", lambda value: 0 < value <= 1)]
Whole = Annotated[int, BeforeValidator(_whole)]
_Side = Annotated[Whole, _must_be(f"1 to {MAX_IMAGE_SIDE} pixels", lambda value: 0 < value <= MAX_IMAGE_SIDE)]
Pixels = Annotated[tuple[_Side, _Side], listed(2)]
Xy = Annotated[tuple[Number, Number], listed(2)]
Xyz = Annotated[tuple[Number, Number, Number], listed(3)]
Sides = Annotated[tuple[Positive, Positive, Positive], listed(3)]
Quaternion = Annotated[tuple[Number, Number, Number, Number], listed(4), AfterValidator(_unit)]
Flag = Annotated[bool, BeforeValidator(_flag)]
Text = Annotated[str, BeforeValidator(_text)]
Name = Annotated[Text, AfterValidator(_name)]
Color = Annotated[str | tuple[float, float, float], BeforeValidator(_color)]

"""Builds HTML and SVG. Whatever did not come from `tag` is text, and is escaped."""

from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

# Control characters are spelled out, and so are those that would turn the text around them.
_UNSEEN = (*range(9), *range(11, 32), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A))
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
_ESCAPES |= {code: ascii(chr(code))[1:-1] for code in _UNSEEN}
_VOID = {"input", "meta"}
_Item = TypeVar("_Item")


class Markup(str):
    __slots__ = ()


Content: TypeAlias = str | Iterable["Content"] | None


def tag(name: str, /, *children: Content, **attributes: str | float | None) -> Markup:
    """`name` is the element, then its classes, as in "td.number". An attribute's underscores become hyphens."""
    name, *classes = name.split(".")
    given = {"class": " ".join(classes) or None, **attributes}
    written = "".join(
        f' {key.replace("_", "-")}="{str(value).translate(_ESCAPES)}"'
        for key, value in given.items()
        if value is not None
    )
    return Markup(f"<{name}{written}>" + ("" if name in _VOID else f"{_join(children)}</{name}>"))


def _join(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else content.translate(_ESCAPES)
    return "" if content is None else "".join(map(_join, content))


def section(title: str, *content: Content) -> Markup:
    return tag("section", tag("h2", title), content, id=title.lower().replace(" ", "-"))


def note(*content: Content) -> Markup:
    return tag("p.note", content)


def table(header: Sequence[str], rows: Iterable[Sequence[Content]]) -> Markup:
    """A heading that starts with > is that of a column of numbers."""
    kinds = [".number" if title.startswith(">") else "" for title in header]
    head = tag("tr", (tag(f"th{kind}", title.lstrip(">")) for kind, title in zip(kinds, header, strict=True)))
    body = (tag("tr", (tag(f"td{kind}", cell) for kind, cell in zip(kinds, row, strict=True))) for row in rows)
    return tag("div.table", tag("table", tag("thead", head), tag("tbody", body)))


def tiles(figures: Iterable[tuple[str, str, str]]) -> Markup:
    """Each figure is a name, a value and a remark."""
    return tag(
        "dl.tiles",
        (tag("div", tag("dt", name), tag("dd", value), tag("dd.note", remark)) for name, value, remark in figures),
    )


def ends(items: Sequence[_Item], most: int, source: str) -> tuple[Sequence[_Item], Content]:
    """The first and the last of too many items, and a note that says so."""
    if len(items) <= most:
        return items, None
    half = most // 2
    return [*items[:half], *items[-half:]], note(f"The first and last {half} of {len(items):,}; {source} has them all.")


def clip(text: Any, most: int = 400) -> str:
    text = str(text)
    return text if len(text) <= most else f"{text[: most - 1]}…"


def percent(share: float) -> str:
    """A position in a drawing whose width is the page's."""
    return f"{round(100 * share, 3):g}%"

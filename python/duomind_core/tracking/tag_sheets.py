"""A cell's tags on paper, at their true size."""

from collections.abc import Iterator
from itertools import islice

from PIL import Image, ImageDraw, ImageFont

from duomind_core.cell.schema import CellSpec
from duomind_core.errors import CellError
from duomind_core.tracking.detecting import pattern
from duomind_core.tracking.faces import Face, faces_of

DOTS_PER_METRE = 20_000
MAX_PAGES = 32
# In metres. What is printed on this A4 page also fits US Letter.
_PAGE, _CORNER, _ROOM = (0.210, 0.297), (0.012, 0.030), (0.186, 0.240)
_GAP, _CAPTION, _LEAST_WIDTH, _RULER = 0.002, 0.008, 0.04, 0.1


def pages(spec: CellSpec) -> list[Image.Image]:
    """Black and white, at `DOTS_PER_METRE`."""
    if not any(item.tag for item in spec.objects.values()):
        raise CellError("objects", "none has a `tag`, so there is nothing to print")
    made = list(islice(_pages(spec), MAX_PAGES + 1))
    if len(made) > MAX_PAGES:
        raise CellError("objects", f"the tags take over {MAX_PAGES} pages; print fewer objects at a time")
    return made


def _pages(spec: CellSpec) -> Iterator[Image.Image]:
    page, x, y, row_height = _blank(), 0.0, 0.0, 0.0
    for name, item in spec.objects.items():
        for face in faces_of(item):
            if face.label > _ROOM[0]:
                cause = f"with its margin it is {face.label:.3f} m wide, and a page takes {_ROOM[0]:g} m"
                raise CellError(f"objects.{name}.tag.size", cause)
            width, height = max(face.label, _LEAST_WIDTH), face.label + _CAPTION
            if x + width > _ROOM[0]:
                x, y, row_height = 0.0, y + row_height + _GAP, 0.0
            if y + height > _ROOM[1]:
                yield page
                page, x, y, row_height = _blank(), 0.0, 0.0, 0.0
            _draw(page, name, face, _dots(_CORNER[0] + x), _dots(_CORNER[1] + y))
            x, row_height = x + width + _GAP, max(row_height, height)
    yield page


def _blank() -> Image.Image:
    page = Image.new("1", (_dots(_PAGE[0]), _dots(_PAGE[1])), 1)
    pen, left, top = ImageDraw.Draw(page), _dots(_CORNER[0]), _dots(_CORNER[1] - 0.008)
    pen.rectangle((left, top, left + _dots(_RULER) - 1, top + _dots(0.001)), fill=0)
    pen.text((left, top - _dots(0.005)), "Print at 100%. This bar must measure 100 mm.", fill=0, font=_font())
    return page


def _draw(page: Image.Image, name: str, face: Face, left: int, top: int) -> None:
    pen, label, size = ImageDraw.Draw(page), _dots(face.label), _dots(face.size)
    pen.text((left, top), f"{name[:24]}\nface {face.side}, top edge to {face.up}", fill=0, font=_font())
    top += _dots(_CAPTION)
    pen.rectangle((left - 2, top - 2, left + label + 1, top + label + 1), outline=0, width=2)
    margin = (label - size) // 2
    page.paste(Image.fromarray(pattern(face.dictionary, face.id, size) > 0), (left + margin, top + margin))


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(_dots(0.003))


def _dots(metres: float) -> int:
    return round(metres * DOTS_PER_METRE)

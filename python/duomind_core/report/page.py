"""The file around a report. It has no script, and its policy lets a browser load nothing and run nothing."""

from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import sha256
from json import dumps
from pathlib import Path
from typing import Any

from duomind_core import __version__
from duomind_core.errors import DuoMindError, os_errors_as
from duomind_core.report.markup import Content, Markup, clip, note, section, table, tag
from duomind_core.runtime.recorder import REPORT

REPORT_VERSION = 1


def write_page(folder: Path, title: str, *content: Content) -> Path:
    """Writes or replaces `report.html`. A reader sees the old file or the new, never a part."""
    style = Path(__file__).with_name("report.css").read_text(encoding="utf-8")
    digest = b64encode(sha256(style.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{digest}'; base-uri 'none'; form-action 'none'"
    head = [
        tag("meta", charset="utf-8"),
        tag("meta", http_equiv="Content-Security-Policy", content=policy),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("meta", name="duomind-report-version", content=REPORT_VERSION),
        tag("title", title),
        tag("style", Markup(style)),
    ]
    body = tag("body", tag("main", content), tag("footer", note(f"DuoMind Core {__version__}")))
    page = f"<!doctype html>\n{tag('html', tag('head', head), body, lang='en')}\n"
    with replacing(folder / REPORT) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")
    return folder / REPORT


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a draft, which takes the file's place once it is whole."""
    draft = path.with_name(f"{path.name}.part")
    try:
        with os_errors_as(DuoMindError, f"cannot write {path}"):
            yield draft
            draft.replace(path)
    finally:
        with suppress(OSError):
            draft.unlink()


def heading(kind: str, name: str, verdict: str, tone: str, *below: Content) -> Markup:
    """`tone` is good, bad or unknown."""
    return tag("header", note(kind), tag("h1", clip(name, 120), tag(f"span.verdict.{tone}", verdict)), below)


def options_section(options: Mapping[str, Any]) -> Markup:
    values = {
        key: value if isinstance(value, str) else dumps(value, ensure_ascii=False) for key, value in options.items()
    }
    return section("Options", table(["option", "value"], ([key, clip(value)] for key, value in values.items())))

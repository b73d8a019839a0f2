"""Renders a run's clip, with a bar on a terminal."""

from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.progress import Bar
from duomind_core.cli.terminal import say

if TYPE_CHECKING:
    from duomind_core.report.video import Video


def film(video: "Video", folder: Path, path: Path | None = None) -> None:
    from duomind_core.report.record import Record
    from duomind_core.report.video import VIDEO

    path = path or folder / VIDEO
    with Bar() as bar:
        video.render(Record.read(folder), path, on_frame=lambda done, total: bar.above([], done, total, " frames"))
    say(f"video     {path}")

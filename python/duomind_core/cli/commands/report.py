"""Write a run's report again, as after a crash, and render a clip of it."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.progress import Bar
from duomind_core.cli.terminal import say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.report.video import Video


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", type=Path, metavar="RUN", help="a run's folder")
    option = parser.add_argument_group("a clip").add_argument
    option("--video", nargs="?", const="", metavar="FILE", help="an .mp4 or .webp (default: RUN/run.mp4)")
    option("--size", type=int, nargs=2, metavar=("WIDTH", "HEIGHT"), help="in pixels (default: 960 540)")
    option("--fps", type=float, metavar="N", help="frames a second (default: 25)")
    option("--detailed", action="store_true", default=None, help="draws the vendor's full meshes, which is slower")
    option("--camera", type=float, nargs=6, metavar="M", help="its xyz, then the xyz that it faces")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.backends.mujoco_render import look_at
    from duomind_core.report.run_page import write_report
    from duomind_core.report.video import VIDEO, Video

    given = {key: value for key in ("size", "fps", "detailed") if (value := getattr(arguments, key)) is not None}
    if arguments.camera:
        given["X_world_camera"] = look_at(arguments.camera[:3], arguments.camera[3:])
    if given and arguments.video is None:
        raise InputError("options for a clip are given, and no --video")
    if (arguments.run / "episodes.jsonl").exists():
        raise InputError(f"{arguments.run} is an evaluation; its `duomind eval` command writes its report again")
    video, path = Video(**given), Path(arguments.video or arguments.run / VIDEO)
    if arguments.video is not None:
        video.check(path)
    say(f"report    {write_report(arguments.run)}")
    if arguments.video is not None:
        film(video, arguments.run, path)
    return 0


def film(video: "Video", folder: Path, path: Path) -> None:
    """Renders a run's clip, with a bar on a terminal."""
    from duomind_core.report.record import Record

    with Bar() as bar:
        video.render(Record.read(folder), path, on_frame=lambda done, total: bar.above([], done, total, " frames"))
    say(f"video     {path}")

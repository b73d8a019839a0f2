"""Find the cameras' poses, and their intrinsics if unknown, from views of a printed board."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duomind_core.cli.options.calibration import load_extensible, mm, waiting_for_enter
from duomind_core.cli.options.network import add_network_arguments, read_network, refuse_network
from duomind_core.cli.terminal import complain, count, say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.arrays import Array
    from duomind_core.calibration.hand_eye import CameraFit
    from duomind_core.cell.cell import Cell

_VIEWS = 15
_MAX_RESIDUAL, _MAX_ERROR = (0.005, 1.5), (0.01, 1.0)  # m and degrees


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("cell", metavar="CELL", help="a cell file with calibrated bases, and cameras at any pose")
    option("folder", metavar="VIEWS", type=Path, help="the folder of views")
    option("--out", type=Path, metavar="FILE", help="the new cell file; without it, only the report is printed")
    option("--camera", action="append", metavar="NAME", help="may be repeated (default: every camera)")
    option("--collect", action="store_true", help="first read views from the cameras and robots, into VIEWS")
    option("--views", type=int, metavar="N", help=f"how many to collect for each camera (default: {_VIEWS})")
    option("--arm", metavar="ARM", help="which holds the board for a fixed camera (default: the first)")
    option("--fit-intrinsics", action="store_true", help="even where the cell file or the source gives them")
    add_network_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.calibration.cell_writer import check_new, write_extension
    from duomind_core.calibration.views import fit_views, lens_keys, read_views, views_path
    from duomind_core.cell.values import unknown
    from duomind_core.poses import pose_keys

    cell = load_extensible(arguments.cell)
    if not (cameras := list(dict.fromkeys(arguments.camera or cell.spec.cameras))):
        raise InputError(f"{arguments.cell} has no `cameras` to calibrate")
    for camera in cameras:
        if camera not in cell.spec.cameras:
            raise InputError(unknown("camera", camera, cell.spec.cameras))
    if arguments.out:
        check_new(arguments.out)
    if arguments.collect:
        _collect(cell, cameras, arguments)
    elif arguments.views is not None or arguments.arm:
        raise InputError("--views and --arm apply only with --collect")
    else:
        refuse_network(arguments, needs="--collect")

    changes: dict[str, dict[str, Any]] = {}
    comments, faults = ["Camera poses from `duomind calibrate cameras`."], []
    for camera in cameras:
        if not (path := views_path(arguments.folder, camera)).exists():
            raise InputError(f"{camera} has no views at {path}; add --collect, or choose others with --camera")
        views = read_views(path, cell, camera)
        try:
            fit = fit_views(arguments.folder, views, cell, camera, fit_lens=arguments.fit_intrinsics)
        except InputError as error:
            raise InputError(f"{camera}: {error}") from None
        changes[camera] = dict(pose_keys(fit.X_mount_camera))
        if fit.lens_fitted:
            changes[camera]["intrinsics"] = lens_keys(fit.intrinsics)
        worst = int((fit.gaps / _MAX_RESIDUAL).max(axis=1).argmax())
        say(*_report(cell, camera, fit, f"{_both(fit.gaps[worst])} at {views.views[worst].image}"), "")
        comments.append(f"{camera}: residual {_both(fit.residual)}; may be off by {_both(fit.error)}.")
        if not (fit.residual <= _MAX_RESIDUAL).all():
            faults.append(
                f"{camera}: residual too large, over {_both(_MAX_RESIDUAL, 'or')}. If the board slipped, remove"
                f" {views.views[worst].image} and its like from {path}; else check the arm and the intrinsics"
            )
        elif not (fit.error <= _MAX_ERROR).all():
            faults.append(
                f"{camera}: pose too uncertain, by over {_both(_MAX_ERROR, 'or')}."
                " Add views that are nearer, further apart and more tilted"
            )
    if faults:
        complain(*faults, "nothing was written")
        return 1
    if arguments.out:
        write_extension(arguments.out, arguments.cell, {"cameras": changes}, comments=comments)
        say(f"Wrote {arguments.out}. Name it under `extends` in each task's cell file.")
    return 0


def _collect(cell: "Cell", cameras: list[str], arguments: argparse.Namespace) -> None:
    from duomind_core.calibration.hand_eye import MIN_VIEWS
    from duomind_core.calibration.view_capture import collect_views
    from duomind_core.calibration.views import MAX_VIEWS

    if not MIN_VIEWS <= (views := _VIEWS if arguments.views is None else arguments.views) <= MAX_VIEWS:
        raise InputError(f"--views must be from {MIN_VIEWS} to {MAX_VIEWS}, got {views}")
    network, wait = read_network(arguments), waiting_for_enter(arguments.folder)
    collect_views(cell, arguments.folder, cameras, holder=arguments.arm, views=views, network=network, wait=wait)


def _report(cell: "Cell", camera: str, fit: "CameraFit", worst: str) -> list[str]:
    from duomind_core.calibration.bases import separation

    spec, lens = cell.spec.cameras[camera], fit.intrinsics
    place = ", ".join(f"{value:z.4f}" for value in fit.X_mount_camera[:3, 3])
    moved = _both(separation(fit.X_mount_camera, spec.pose))
    fitted = f"fx {lens.fx:.1f}, fy {lens.fy:.1f}, cx {lens.cx:.1f}, cy {lens.cy:.1f}"
    return [
        f"{camera}, {f'on the wrist of {spec.arm}' if spec.arm else 'fixed'}, from {count(len(fit.gaps), 'view')}",
        f"  position       ({place}), {moved} from the cell's",
        f"  intrinsics     {fitted} ({'fitted' if fit.lens_fitted else 'given'})",
        f"  squares        {fit.square * 1e3:.2f} mm",
        f"  residual       {_both(fit.residual)} RMS, {fit.reprojection:.2f} pixels; at worst {worst}",
        f"  may be off by  {_both(fit.error)}",
    ]


def _both(gap: "Array | tuple[float, float]", joined: str = "and") -> str:
    return f"{mm(gap[0])} {joined} {gap[1]:.2f} deg"

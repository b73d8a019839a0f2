"""Find the arms' base poses from points that two arms touch."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from duomind_core.cli.options.calibration import load_extensible, mm, waiting_for_enter
from duomind_core.cli.options.network import add_network_arguments, read_network
from duomind_core.cli.terminal import columns, complain, count, say
from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.calibration.bases import BaseFit
    from duomind_core.cell.cell import Cell

_POINTS = 8
_SURPRISING_SHIFT, _SURPRISING_TURN = 0.1, 15.0  # m and degrees: more than a tape measure errs by


def add_arguments(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("cell", metavar="CELL", help="a cell file with rough base poses, or a built-in name")
    option("touches", metavar="TOUCHES", type=Path, help="the file of touched points")
    option("--out", type=Path, metavar="FILE", help="the new cell file; without it, only the report is printed")
    option("--reference", metavar="ARM", help="the arm that keeps its pose (default: the first)")
    option("--collect", action="store_true", help="first read the touches from the robots, into TOUCHES")
    option("--points", type=int, metavar="N", help=f"how many to collect for each pair (default: {_POINTS})")
    option("--pair", nargs=2, action="append", metavar="ARM", help="collect for these pairs (default: neighbours)")
    option(
        "--tip", nargs=3, type=float, metavar=("X", "Y", "Z"), help="the point that touches, from each arm's tip [m]"
    )
    add_network_arguments(parser)


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.calibration.bases import fit_bases
    from duomind_core.calibration.cell_writer import check_new, write_extension
    from duomind_core.calibration.touches import read_touches
    from duomind_core.calibration.uncertainty import errors_between_arms
    from duomind_core.poses import pose_keys

    cell = load_extensible(arguments.cell)
    reference = cell.arms[cell.index(arguments.reference) if arguments.reference else 0]
    if arguments.out:
        check_new(arguments.out)
    if arguments.collect:
        _collect(cell, arguments)
    elif arguments.points is not None or arguments.pair or arguments.tip:
        raise InputError("--points, --pair and --tip apply only with --collect")

    points = read_touches(arguments.touches, cell).in_bases(cell)
    fit = fit_bases(points, cell.arms, reference, cell.bases[reference])
    errors = errors_between_arms(cell, fit)
    worst = int(fit.gaps.argmax())
    residual = (
        f"Residual over {count(len(points), 'point')}: {mm(fit.residual)} RMS,"
        f" and {mm(fit.gaps[worst])} at points.{worst} ({', '.join(points[worst])})."
    )
    margin, needed = cell.spec.margins.arms, max(errors.values(), default=0.0)
    rows = [
        (" and ".join(pair), mm(error), "covered" if error < margin else "NOT covered")
        for pair, error in errors.items()
    ]
    say(*_describe_bases(cell, fit), "", residual, "")
    say(*columns([("between", "may be off by", f"margin of {mm(margin)}"), *rows]), "")
    if not needed < margin:
        complain(
            f"margins.arms is {mm(margin)}, but the arms may be off by {mm(needed)}, so nothing was written",
            f"remove points.{worst} if it was a slip, add points that lie further apart, or raise margins.arms",
        )
        return 1
    if arguments.out:
        comments = ["Base poses from `duomind calibrate bases`.", residual, f"Keep margins.arms above {mm(needed)}."]
        poses = {arm: pose_keys(X_world_base) for arm, X_world_base in fit.bases.items()}
        write_extension(arguments.out, arguments.cell, {"arms": poses}, comments=comments)
        say(f"Wrote {arguments.out}. Name it under `extends` in each task's cell file.")
    return 0


def _collect(cell: "Cell", arguments: argparse.Namespace) -> None:
    from duomind_core.calibration.touch_capture import collect_touches, nearest_links
    from duomind_core.calibration.touches import MAX_POINTS

    pairs = [(first, second) for first, second in arguments.pair or nearest_links(cell)]
    points = _POINTS if arguments.points is None else arguments.points
    if points < 3 or points * len(pairs) > MAX_POINTS:
        raise InputError(f"--points must be at least 3, and give at most {MAX_POINTS:,} in all; got {points}")
    if not all(abs(part) < 1 for part in arguments.tip or ()):
        raise InputError(f"--tip is in metres, each under 1; got {arguments.tip}")
    network, wait = read_network(arguments), waiting_for_enter(arguments.touches)
    collect_touches(cell, arguments.touches, pairs, points=points, tip=arguments.tip, wait=wait, network=network)


def _describe_bases(cell: "Cell", fit: "BaseFit") -> list[str]:
    from duomind_core.calibration.bases import separation
    from duomind_core.calibration.uncertainty import error_in_world

    rows, notes = [("arm", "base", "shifted", "turned", "may be off by")], []
    for arm, X_world_base in fit.bases.items():
        place = f"({', '.join(f'{value:z.4f}' for value in X_world_base[:3, 3])})"
        if arm == fit.reference:
            rows.append((arm, place, "", "", "(the reference)"))
            continue
        shift, turn = separation(X_world_base, cell.bases[arm])
        error = error_in_world(cell, fit, arm)
        rows.append((arm, place, mm(shift), f"{turn:.2f} deg", mm(error)))
        if shift > _SURPRISING_SHIFT or turn > _SURPRISING_TURN:
            notes.append(f"Note: {arm} is far from where the cell has it. Check that no two addresses are swapped.")
        if error > cell.spec.margins.fixtures:
            notes.append(f"Note: at full reach, {arm} may be off by more than margins.fixtures.")
    return columns(rows) + notes

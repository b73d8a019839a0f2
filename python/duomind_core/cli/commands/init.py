"""Write a commented cell file to start from, and the schema that lets an editor complete it."""

import argparse
import json
from pathlib import Path

from duomind_core.cli.terminal import say
from duomind_core.errors import InputError

SCHEMA_NAME = "cell.schema.json"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", nargs="?", default="cell.yaml", type=Path, metavar="FILE", help="default: cell.yaml")
    parser.add_argument("--arms", type=int, default=2, metavar="N", help="from 1 to 6 (default: 2)")
    parser.add_argument("--schema", action="store_true", help="only prints the JSON Schema")


def execute(arguments: argparse.Namespace) -> int:
    from duomind_core.calibration.cell_writer import write_new
    from duomind_core.cell.json_schema import json_schema
    from duomind_core.cell.starter import starter_cell

    schema, path = json.dumps(json_schema(), indent=1), arguments.file
    if arguments.schema:
        say(*schema.splitlines())
        return 0
    if path.exists():
        raise InputError(f"{path} exists, and is never overwritten; give another name")
    write_new(path, starter_cell(arguments.arms, f"./{SCHEMA_NAME}"))
    if not (beside := path.with_name(SCHEMA_NAME)).exists():
        write_new(beside, schema + "\n")
    say(f"Wrote {path}. Next:", f"  duomind check {path} --draw reach.png", f"  duomind run {path}")
    return 0

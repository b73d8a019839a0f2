"""Measure a real cell, and write a file that its tasks extend."""

import argparse

from duomind_core.cli.calibrate import bases, board, cameras

_SUBJECTS = {"bases": bases, "board": board, "cameras": cameras}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    subjects = parser.add_subparsers(dest="subject", metavar="WHAT", required=True)
    for name, module in _SUBJECTS.items():
        module.add_arguments(subjects.add_parser(name, help=module.__doc__, description=module.__doc__))


def execute(arguments: argparse.Namespace) -> int:
    status: int = _SUBJECTS[arguments.subject].execute(arguments)
    return status

"""Score, check and make plans for mixed teams, as in the MARS challenge's planning track."""

import argparse

from duomind_core.cli.mars import check, plan, score

_JOBS = {"score": score, "check": check, "plan": plan}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    jobs = parser.add_subparsers(dest="job", metavar="JOB", required=True)
    for name, module in _JOBS.items():
        module.add_arguments(jobs.add_parser(name, help=module.__doc__, description=module.__doc__))


def execute(arguments: argparse.Namespace) -> int:
    status: int = _JOBS[arguments.job].execute(arguments)
    return status

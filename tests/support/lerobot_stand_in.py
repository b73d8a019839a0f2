"""Answers on the socket in LeRobot's place. It saves each episode's columns as they came, and rewrites a count."""

import json
import os
import signal
import socket
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np

from duomind_core.transport.child_process import Parent


def install(folder):
    """Returns a program that takes the place of LeRobot's Python."""
    program = folder / "python"
    command = f"PYTHONPATH='{os.pathsep.join(sys.path)}' exec '{sys.executable}' '{__file__}'"
    program.write_text(f'#!/bin/sh\n{command} "$@"\n')
    program.chmod(0o755)
    return str(program)


def episodes(root):
    return [dict(np.load(path)) for path in sorted(root.glob("data/*.npz"))]


class Writer:
    def __init__(self):
        self.columns = defaultdict(list)

    def import_lerobot(self):
        pass

    def begin(self, root, **_):
        self.root = Path(root)
        for name in ("meta", "data"):
            (self.root / name).mkdir(parents=True, exist_ok=True)

    def add(self, **columns):
        for key, values in columns.items():
            self.columns[key] += list(values)

    def end_episode(self):
        count = len(episodes(self.root))
        np.savez(self.root / f"data/{count:03}.npz", **self.columns)
        (self.root / "meta/info.json").write_text(json.dumps({"total_episodes": count + 1}))
        self.columns.clear()
        if os.environ.get("KILL_AFTER_EPISODE") == str(count):
            os.kill(os.getppid(), signal.SIGKILL)

    def finish(self):
        pass


if __name__ == "__main__":
    Parent(socket.socket(fileno=int(sys.argv[-1]))).serve(Writer())

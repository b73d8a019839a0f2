"""Runs `duomind serve` and `duomind agent` as a user would, and reads what they print and record."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from threading import Timer

from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory

# Cells with different keys share it without hearing each other.
DOMAIN = 61
_LONGEST_LIFE = 150  # s


class Processes(ExitStack):
    """Ends all that it has started."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.key = folder, folder / "cell.key"

    def python(self, *arguments, inside=()):
        process = subprocess.Popen(
            [*inside, sys.executable, *map(str, arguments)],
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            env=os.environ | {"PYTHONPATH": os.pathsep.join([*sys.path, str(Path(__file__).parents[1])])},
        )
        self.enter_context(process)
        self.callback(process.kill)
        (watchdog := Timer(_LONGEST_LIFE, process.kill)).start()
        self.callback(watchdog.cancel)
        return process

    def duomind(self, *arguments, inside=()):
        return self.python("-m", "duomind_core", *arguments, "--key", self.key, "--domain", DOMAIN, inside=inside)

    def serve(self, cell, *options, out="out", inside=()):
        if not isinstance(cell, str):
            (self.folder / "cell.yaml").write_text(cell.spec.model_dump_json())
        process = self.duomind(
            "serve", cell if isinstance(cell, str) else "cell.yaml", "--out", out, *options, inside=inside
        )
        self.port = int(re.search(r"TCP port (\d+)", read_until(process, "serving in"))[1])
        return process

    def summary(self, out="out"):
        return json.loads((self.folder / out / "summary.json").read_text())


def read_until(process, text):
    lines = []
    for line in process.stdout:
        lines.append(line)
        if text in line:
            return line
    raise AssertionError(f"it ended without printing {text!r}:\n{''.join(lines)}")


def finish(process, *, interrupt=False):
    """Its exit status, and the rest of what it printed."""
    if interrupt:
        process.send_signal(signal.SIGINT)
    output = process.stdout.read()
    return process.wait(), output


def recorded(folder, topic):
    with (folder / "run.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        return [message for *_, message in reader.iter_decoded_messages(topics=[f"/duomind/{topic}"])]


def events(folder, topic):
    return [json.loads(message.data) for message in recorded(folder, topic)]

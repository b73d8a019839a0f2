"""Short recorded runs, for the tests of reports."""

from dataclasses import replace
from itertools import count

import numpy as np

import duomind_core as dm
from support.small_cells import BENCH, TWO_ARMS, cube, stack
from validation.ideal_backend import IdealBackend
from validation.model_server import ModelServer, Say
from validation.scripted_minds import Heard, choose, offered

MARKUP = "</pre></title><img src=x><script>document.title=1</script>"
SHARED = {
    "version": 1,
    "name": "shared",
    "instruction": f"Stack them. {MARKUP}",
    "arms": TWO_ARMS,
    "fixtures": BENCH,
    "zones": {"middle": {"box": [0.2, 0.2, 0.3], "xyz": [0.55, 0, 0.15]}},
    "objects": {"a": cube(0.1, 0.45), "b": cube(1.0, -0.45)},
    "goal": [stack("a", "b", xy=(0.55, 0))],
}


def modelled_run(folder):
    """Two arms share a zone. Their model first answers in markup, and later believes in it."""
    calls, heard = count(), Heard()

    def script(call):
        return choose(offered(call)[0], belief=MARKUP) if next(calls) else Say(MARKUP)

    with ModelServer(script) as server:
        minds = dm.Minds(model="cheap", url=server.url, latency=0.1, ask="always")
        return dm.run(SHARED, out=folder, minds=minds, prices={"cheap": (3, 20)}, on_event=heard), heard


class Slipping(IdealBackend):
    """From 0.6 s on, the second arm's shoulder reads wrong by `slip`."""

    slip = 0.05

    def measure(self):
        measurement = super().measure()
        positions = measurement.positions.copy()
        positions[1, 1] += self.slip if self.stamp >= 600_000_000 else 0
        return replace(measurement, positions=positions)


class Garbled(Slipping):
    slip = np.nan


def faulted_run(folder, backend=Slipping):
    return dm.run(SHARED, out=folder, backend=backend)

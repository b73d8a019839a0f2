"""Times our calls beside their peers, and ends the run with one table."""

import compileall
from dataclasses import asdict
from pathlib import Path

import pytest

import duomind_core as dm
from table import Row, table_lines
from timing import Calls

_ROWS = pytest.StashKey[list[Row]]()


def pytest_configure(config):
    # A bench that clocks its own calls hands `compare` finished timings.
    config.addinivalue_line("filterwarnings", "ignore:Benchmark fixture was not used")


@pytest.fixture
def compare(benchmark, request):
    """Adds a row to the table, and returns it.

        ours, peer = Calls(robot.fk, cases), Calls(their_fk, cases)
        assert np.allclose(ours.answers(), peer.answers())
        compare("forward kinematics", ours, peer, peer_name="theirs 1.0", target=2, quality="agree to 1e-8")

    Each side is `Calls`, timed here in alternating rounds, or a `Timing` taken elsewhere in this run. `peer` may be
    left out. The ratio is of `statistic` (mean, median, p999 or worst), which `peer_statistic` overrides for the peer.
    `target` is the least ratio, and `limit` the most seconds that ours may take.
    A test may add several rows; pytest-benchmark's own record holds the passes of the first.
    """
    recorded = False

    def add_row(
        job,
        ours,
        peer=None,
        *,
        peer_name="",
        target=None,
        limit=None,
        statistic="mean",
        peer_statistic=None,
        quality="",
        rounds=7,
    ):
        nonlocal recorded
        sides = [side for side in (peer, ours) if isinstance(side, Calls)]

        def other_passes():
            for side in sides:
                side.time_each()
            for side in sides[:-1]:
                side.time_together()

        if sides and not recorded:
            benchmark.pedantic(sides[-1].time_together, setup=other_passes, rounds=rounds)
            recorded = True
        elif sides:
            for _ in range(rounds):
                other_passes()
                sides[-1].time_together()
        timings = (side.timing() if isinstance(side, Calls) else side for side in (ours, peer))
        row = Row(job, *timings, peer_name, target, statistic, peer_statistic or statistic, quality, limit)
        benchmark.extra_info[job] = asdict(row)
        request.config.stash.setdefault(_ROWS, []).append(row)
        return row

    return add_row


@pytest.fixture(scope="session")
def installed():
    """pip compiles a package when it installs it, but not an editable one."""
    compileall.compile_dir(Path(dm.__file__).parent, quiet=1)


@pytest.hookimpl(trylast=True)
def pytest_terminal_summary(terminalreporter, config):
    if rows := config.stash.get(_ROWS, []):
        terminalreporter.section("ours beside the peers")
        for line in table_lines(rows):
            terminalreporter.line(line)

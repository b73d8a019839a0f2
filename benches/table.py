"""The closing table of a benchmark run, in Markdown."""

from dataclasses import dataclass

from timing import Timing

_HEADINGS = ("job", "ours", "peer", "peer's time", "ratio", "target", "median / p99.9 / worst", "solve rate or error")


@dataclass
class Row:
    job: str
    ours: Timing
    peer: Timing | None
    peer_name: str
    target: float | None
    statistic: str
    peer_statistic: str
    quality: str
    limit: float | None = None

    @property
    def ratio(self):
        return getattr(self.peer, self.peer_statistic) / getattr(self.ours, self.statistic)

    def cells(self):
        ours, against_peer, targets = getattr(self.ours, self.statistic), ("", ""), []
        if self.peer is not None:
            ratio = f"{self.ratio:.0f}x" if self.ratio >= 100 else f"{self.ratio:.3g}x"
            against_peer = (_duration(getattr(self.peer, self.peer_statistic)), ratio)
            if self.target is not None:
                targets.append(f"{self.target:.3g}x, {'met' if self.ratio >= self.target else 'SHORT'}")
        if self.limit is not None:
            targets.append(f"{_duration(self.limit)}, {'met' if ours <= self.limit else 'SHORT'}")
        latency = (self.ours.median, self.ours.p999, self.ours.worst)
        tail = "" if None in latency else " / ".join(map(_duration, latency))
        return (
            self.job,
            _duration(ours),
            self.peer_name,
            *against_peer,
            "; ".join(targets),
            tail,
            self.quality,
        )


def _duration(seconds):
    for unit, size in (("ns", 1e-9), ("µs", 1e-6), ("ms", 1e-3)):
        if seconds < 999.5 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s"


def table_lines(rows):
    body = [row.cells() for row in rows]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *body, strict=True)]
    for cells in (_HEADINGS, ["-" * width for width in widths], *body):
        yield "| " + " | ".join(map(str.ljust, cells, widths)) + " |"

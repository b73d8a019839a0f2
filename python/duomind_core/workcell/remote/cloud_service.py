"""Takes in scripts' points and depth images on a thread of its own, so that no tick waits for them."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from duomind_core.cameras.depth import checked_depth
from duomind_core.errors import InputError
from duomind_core.runtime.point_clouds import MAX_POINTS, CloudSummary, checked_points
from duomind_core.transport.rpc_server import Session
from duomind_core.workcell.remote.pending_request import PendingRequest
from duomind_core.workcell.remote.protocol import Sense
from duomind_core.workcell.remote.served_cell import ServedCell

Outcome = Future[CloudSummary | None]


class CloudService:
    def __init__(self, team: ServedCell) -> None:
        self._team, self._thread = team, ThreadPoolExecutor(1, "clouds")
        self._pending: deque[tuple[PendingRequest, Outcome]] = deque()
        self._parts: dict[Session, list[NDArray[Any]]] = {}  # of the clouds that have yet to end

    def submit(self, waiting: PendingRequest) -> None:
        self._pending.append((waiting, self._thread.submit(self._take_in, waiting.session, waiting.request)))

    def finished(self) -> Iterator[tuple[PendingRequest, Outcome]]:
        while self._pending and self._pending[0][1].done():
            yield self._pending.popleft()

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _take_in(self, session: Session, request: Sense) -> CloudSummary | None:
        self._parts = {other: parts for other, parts in self._parts.items() if not other.ended}
        earlier = self._parts.pop(session, [])[: request.part]
        parts = [
            *earlier,
            checked_points(request.values) if request.kind == "points" else checked_depth(request.values),
        ]
        if len(earlier) != request.part or len({(part.dtype, part.shape[1]) for part in parts}) > 1:
            raise InputError("the parts of a cloud do not belong together")
        if sum(part.size for part in parts) > 3 * MAX_POINTS:
            raise InputError(f"a cloud is over the limit of {MAX_POINTS:,} points")
        if len(parts) < request.parts:
            self._parts[session] = parts
            return None
        rows, age, max_age = np.concatenate(parts), request.age, request.max_age
        if request.kind == "points":
            return self._team.set_obstacle_points(rows, source=request.source, age=age, max_age=max_age)
        return self._team.set_obstacle_depth(request.source, rows, age=age, max_age=max_age)

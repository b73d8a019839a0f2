from collections.abc import Sequence

class Step:
    """Work for one arm, to be placed in time by `schedule`."""

    def __init__(
        self,
        arm: int,
        duration: float,
        *,
        zones: Sequence[int] = (),
        after: Sequence[int] = (),
        follows: int | None = None,
    ) -> None: ...
    @property
    def arm(self) -> int: ...
    @property
    def duration(self) -> float: ...
    @property
    def zones(self) -> list[int]:
        """Held alone for the whole step."""

    @property
    def after(self) -> list[int]:
        """Indices of the steps that must have ended."""

    @property
    def follows(self) -> int | None:
        """The arm does nothing else between that step and this one, though it may wait."""

class Schedule:
    """When each step starts."""

    @property
    def starts(self) -> list[float]: ...
    @property
    def order(self) -> list[int]:
        """Step indices by start, each after all that it waits for."""

    @property
    def makespan(self) -> float: ...
    @property
    def lower_bound(self) -> float:
        """No schedule is shorter."""

    @property
    def optimal(self) -> bool:
        """Whether the makespan is proved the shortest."""

def schedule(steps: Sequence[Step]) -> Schedule:
    """Orders steps over arms and zones to finish soonest. The same steps always give the same schedule."""

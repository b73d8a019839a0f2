"""What the goal still asks for in one state, thing by thing."""

from duomind_core.planning.mars.rules import State, World
from duomind_core.planning.mars.tasks import Condition, Order, TaskGoal


class OpenGoals:
    __slots__ = ("closing", "leaving", "loads", "opening", "pending", "switching", "visits")

    def __init__(self, world: World, goal: TaskGoal, state: State, orders: tuple[Order, ...]) -> None:
        """`orders` are those not yet met."""
        staged = [condition for order in orders for stage in order for condition in stage]
        self.pending = [condition for condition in (*staged, *goal.final) if not state.holds(condition)]
        self.loads: dict[str, list[Condition]] = {}  # things to take somewhere, earlier stages first
        self.leaving: list[str] = []  # things to take away from somewhere
        self.visits: list[Condition] = []  # where robots are to stand, or not
        self.switching: list[str] = []
        self.opening: list[str] = []
        self.closing: list[str] = []
        for condition in dict.fromkeys(self.pending):
            thing, test, _, wanted = condition
            if test == "open":
                (self.opening if wanted else self.closing).append(thing)
            elif test == "active":
                if wanted:
                    self.switching.append(thing)
            elif thing in world.kinds:
                self.visits.append(condition)
            elif wanted:
                self.loads.setdefault(thing, []).append(condition)
            else:
                self.leaving.append(thing)
        if state.shut:
            nests = [world.nest(state, name) for name in (*self.loads, *self.leaving, *self.places())]
            # A device may work with its own door shut.
            nests += [world.nest(state, name)[1:] for name in (*self.switching, *self.opening, *self.closing)]
            for nest in nests:
                self.opening += [door for door in nest if door in state.shut and door not in self.opening]

    def places(self) -> list[str]:
        return list(dict.fromkeys(condition.place for legs in self.loads.values() for condition in legs))

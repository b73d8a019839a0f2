"""A partial plan. Macro-actions are added one after another, and each action takes the first step that it can have."""

from dataclasses import dataclass

from duomind_core.planning.mars.macro_actions import MacroAction
from duomind_core.planning.mars.rules import State, World, out_of_turn
from duomind_core.planning.mars.tasks import Order, RobotAction, Step

# What a step number is kept for, by the name of a thing or a robot.
_CHANGED, _RELIED_ON, _WORKED, _SHARED, _CARRIED = range(5)


@dataclass(slots=True)
class Timetable:
    state: State
    orders: tuple[Order, ...]  # not yet met
    clocks: dict[str, int]  # each robot's last step
    marks: dict[tuple[int, str] | Order, int]
    actions: tuple[tuple[int, str, RobotAction], ...] = ()

    def changed(self, name: str) -> int:
        return self.marks.get((_CHANGED, name), 0)

    def steps(self) -> list[Step]:
        steps: list[dict[str, RobotAction]] = [{} for _ in range(max(self.clocks.values(), default=0))]
        for number, robot, action in self.actions:
            steps[number - 1][robot] = action
        return [{robot: step[robot] for robot in self.clocks if robot in step} for step in steps]

    def then(
        self, world: World, orders: tuple[Order, ...], robot: str, macro_action: MacroAction
    ) -> "Timetable | None":
        """None if the rules forbid it. `orders` are all of the goal's."""
        new = Timetable(self.state, self.orders, self.clocks.copy(), self.marks.copy(), self.actions)
        for action in macro_action:
            old = new.state
            if world.refusal(old, robot, action):
                return None
            new.state = world.after(old, {robot: action})
            # Checked one action at a time, an order is also kept from step to step, if its changes keep their turns.
            turns = [order for order in orders if action.verb != "reach" and _affected(order, old, new.state)]
            number = max([new.clocks[robot] + 1, *(new.marks.get(order, 0) for order in turns)])
            number = new._book(world, old, robot, action, number)
            for order in turns:
                if order in new.orders:
                    if out_of_turn(stages := new.state.stages(order)):
                        return None
                    new.marks[order] = number + all(stages)
                    new.orders = tuple(other for other in new.orders if other is not order or not all(stages))
            new.clocks[robot] = number
            new.actions += ((number, robot, action),)
        return new

    def _book(self, world: World, old: State, robot: str, action: RobotAction, number: int) -> int:
        """The first step from `number` that follows all that the action relies on, and spoils nothing booked."""
        verb, target, _ = action
        after: list[tuple[int, str]] = []  # must be in an earlier step
        beside: list[tuple[int, str]] = []  # may be in the same step
        marked: list[tuple[int, str]] = []
        changes: tuple[str, ...] = (target,)
        if verb == "move":
            changes = (robot,)
            carried = (robot, *old.held[robot])
            beside += [(_CARRIED, name) for name in (target, *old.around(target))]
            beside += [(_RELIED_ON, name) for name in carried]
            marked += [(_CARRIED, name) for name in carried]
        else:
            nest, spot = world.nest(old, target), old.where[robot]
            relied = [target, *old.around(target), *old.around(robot)]
            # To place from the very spot, only the doors matter: the target may still be in another robot's hand.
            direct = verb == "place" and spot == target
            after += [(_CHANGED, name) for name in relied if not direct or name in world.scene.doors]
            marked += [(_RELIED_ON, name) for name in relied]
            targets = world.taken(old, robot) if verb == "grasp" else nest[:1]
            after += [(_WORKED, name) for name in targets]
            if verb in ("reach", "place"):
                changes = old.held[robot] if verb == "place" else ()
                marked += [(_SHARED, name) for name in targets]
            else:
                changes = tuple(targets) if verb != "interact" else ()
                after += [(_SHARED, name) for name in targets]
                marked += [(_WORKED, name) for name in targets]
            (after if verb == "close" else beside).extend((_RELIED_ON, name) for name in changes)
            if verb == "push":
                marked.append((_CARRIED, target))
        marks = self.marks
        number = max([number, *(marks.get(key, 0) + 1 for key in after), *(marks.get(key, 0) for key in beside)])
        for key in (*marked, *((_CHANGED, name) for name in changes)):
            if marks.get(key, 0) < number:
                marks[key] = number
        return number


def _affected(order: Order, old: State, new: State) -> bool:
    return any(old.holds(condition) != new.holds(condition) for stage in order for condition in stage)

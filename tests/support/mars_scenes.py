"""Random symbolic tasks, and a breadth-first search over every joint action, which knows only the rules."""

from itertools import product

from duomind_core.planning.mars.rules import World, out_of_turn
from duomind_core.planning.mars.tasks import Condition, RobotAction, TaskGoal, TaskScene

FOODS = ["apple", "bread", "pear", "pizza", "tomato", "banana", "meat", "peach", "wine", "cup"]
HANDED = ["stompy", "unitree_h1", "fetch"]
SHAPES = ["one place", "fridge", "several places", "from a cabinet", "fridge, shut again", "ordered"]


def chores(random, shape, count, robots=HANDED):
    """`count` foods to move, on two counters, a table or somewhere unknown."""
    foods = FOODS[:count]
    things = {food: random.choice(["counter", "island", "table", None]) for food in foods}
    doors, orders = {}, ()
    ends = dict.fromkeys(foods, "rack")
    if shape.startswith("fridge"):
        things["fridge"], doors["fridge"], ends = "wall", False, dict.fromkeys(foods, "fridge")
    if shape in ("several places", "from a cabinet"):
        things |= {"plate": random.choice(["counter", "shelf", None]), "bowl": random.choice(["island", None])}
        ends = {food: random.choice(["plate", "bowl", "rack"]) for food in foods}
    if shape == "from a cabinet":
        things["cabinet"], doors["cabinet"] = "wall", False
        things |= dict.fromkeys(random.sample(foods, random.randint(1, min(2, count))), "cabinet")
    final = [Condition(food, "at", place) for food, place in ends.items()]
    if shape == "fridge, shut again":
        final.append(Condition("fridge", "open", wanted=False))
    if shape == "ordered":
        things["toaster"] = random.choice(["counter", "shelf"])
        final[0] = Condition(foods[0], "at", "toaster")
        orders = (((final[0],), (Condition("toaster", "active"),)),)
    return TaskScene(things=things, doors=doors), TaskGoal(tuple(final), orders), list(robots)


def fewest_steps(scene, goal, robots, most, *, budget=200_000):
    """The length of the shortest valid plan, or None if it is over `most`. `budget` bounds the steps tried."""
    world = World(scene, robots)
    places = {place for place in scene.things.values() if place} | {c.place for c in goal.conditions() if c.place}
    names = sorted((places | set(scene.things)) - set(robots))
    actions = [RobotAction(verb, name) for verb in ("move", "place") for name in names]
    actions += [RobotAction(verb, thing) for verb in ("reach", "grasp", "open", "close") for thing in scene.things]
    actions += [RobotAction("interact", c.thing) for c in goal.conditions() if c.test == "active"]
    actions += [RobotAction("push", box, to) for box in sorted(scene.boxes) for to in [*robots, *scene.things]]
    layer, seen = [(world.start, goal.orders)], set()
    for length in range(1, most + 1):
        following = []
        for state, orders in layer:
            each = [[None, *(a for a in actions if world.refusal(state, robot, a) is None)] for robot in robots]
            for joint in product(*each):
                if (budget := budget - 1) < 0:
                    raise OverflowError("too large for brute force")
                step = {robot: action for robot, action in zip(robots, joint, strict=True) if action}
                if len(step) > 1 and world.conflict(state, step):
                    continue
                new = world.after(state, step)
                stages = [new.stages(order) for order in orders]
                if any(map(out_of_turn, stages)):
                    continue
                left = tuple(order for order, met in zip(orders, stages, strict=True) if not all(met))
                if not left and all(map(new.holds, goal.final)):
                    return length
                key = (
                    frozenset(new.where.items()),
                    *new.held.values(),
                    *new.reached.values(),
                    new.shut,
                    new.active,
                    left,
                )
                if key not in seen:
                    seen.add(key)
                    following.append((new, left))
        layer = following
    return None

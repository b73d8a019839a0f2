"""Finds what makes a cell impossible, before anything moves."""

from duomind_core.cell.cell import Cell
from duomind_core.cell.scene_state import CONTACT, SceneState
from duomind_core.errors import CellError
from duomind_core.planning.goals import conditions
from duomind_core.planning.grips import check_grasps
from duomind_core.planning.hooks import hooked_on
from duomind_core.planning.overlap import check_overlaps
from duomind_core.planning.payload import explain_payload, payload
from duomind_core.planning.plan_state import PlanState
from duomind_core.planning.planner import only_places, plan_job
from duomind_core.planning.surfaces import check_level
from duomind_core.planning.task_plan import ScheduleKind, TaskPlan
from duomind_core.runtime.controller import Controller


def check_start(cell: Cell) -> None:
    """Raises CellError if an arm starts in contact, solids overlap, or an object lies on a tilted fixture."""
    check_overlaps(cell)
    planning_scene = Controller(cell).planning_scene()
    spec = cell.spec
    for arm in cell.arms:
        # A bound that only the torques give is no reason to refuse a whole cell.
        if (tool := spec.arms[arm].tool) and cell.builds[arm].payload and tool.mass > payload(cell, arm):
            raise CellError(f"arms.{arm}.tool.mass", f"too heavy: {explain_payload(cell, arm, with_tool=False)}")
        # Arms may start inside each other's margin, since they can always back away.
        crowding = planning_scene.crowding(
            arm, slack=-min(spec.margins.fixtures, spec.margins.arms) - spec.tracking.at_rest
        )
        if crowding is None:
            continue
        kind, name, body = crowding[:3]
        if kind == "arm" and cell.clearance(cell.start) > 0:
            continue
        what = {"zone": f"zone {name}, as does another arm", "itself": "its own body"}.get(kind, name)
        cause = f"at the start its {body} meets {what}; move it, or give it other `joints`"
        if kind == "itself" and (contact := cell.builds[arm].self_contact(cell.row(arm, cell.start))):
            cause = f"at the start {contact}"
        if name == cell.floor.name:
            cause += f", or write `floor: false` if there is no floor at z = {cell.floor.height:z.3f}"
        raise CellError(f"arms.{arm}", cause)

    check_grasps(cell)
    scene = SceneState.of_file(cell)
    for name in (name for name, item in spec.objects.items() if not item.joint):
        under = ~scene.is_object & scene.flat & (scene.distances(scene.xy(name)) <= 0)
        for fixture in scene.select(under & (scene.tops > scene.bottom(name) + CONTACT)):
            if scene.top_at(fixture, scene.xy(name)) < scene.bottom(name) + CONTACT:
                check_level(scene, fixture, scene.xy(name), f"where {name} lies")


def check_cell(cell: Cell, *, schedule: ScheduleKind = "async") -> TaskPlan:
    """The task plan for the cell as its file has it. Raises CellError, naming the key and the cause."""
    check_start(cell)
    scene = SceneState.of_file(cell).settled()
    for name in (name for goal in cell.spec.goal for name in goal.objects if not cell.spec.objects[name].joint):
        xy, height = scene.xy(name), scene.centre(name)[2]
        if not (
            ((scene.tops_at(xy) < height) & (scene.distances(xy) < scene.radius(name))).any() or hooked_on(scene, name)
        ):
            raise CellError(f"objects.{name}.xyz", "no fixture lies under it")
    return plan_job(at_rest(scene), conditions(cell.spec.goal), schedule=schedule)


def at_rest(scene: SceneState) -> PlanState:
    """The start of a plan in which the arms stand as the file has them."""
    poses = {name: scene.pose(name) for name in scene.cell.objects}
    return PlanState(scene.cell, Controller(scene.cell).planning_scene().after([], poses))


def takes_only_picks(cell: Cell) -> bool:
    """Whether picks and places reach the cell's goals. May raise as `check_cell` does."""
    return only_places(conditions(cell.spec.goal)) and not check_cell(cell).fixed

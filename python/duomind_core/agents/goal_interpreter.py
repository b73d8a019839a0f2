"""Has a model turn an instruction in plain words into a cell's goals."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from duomind_core.agents.messages import one_line
from duomind_core.agents.model_calls import ModelRole, Question
from duomind_core.agents.prompts import object_schema, read_object
from duomind_core.cell.cell import Cell
from duomind_core.cell.loading import parse_spec
from duomind_core.cell.scene_state import SceneState
from duomind_core.cell.schema import CellSpec
from duomind_core.cell.solids import Solid
from duomind_core.cell.values import unknown
from duomind_core.errors import InputError
from duomind_core.models import Request

MAX_SOLIDS = 128

_LOOSE, _TOWER, _ORDERED = _ARRANGEMENTS = ["side by side", "tower", "tower in this order"]
_SYSTEM_PROMPT = (
    "You turn an instruction for robot arms into goals. A goal names the objects to move, what they end up on, and "
    f'their arrangement: "{_LOOSE}", "{_TOWER}", or "{_ORDERED}" (from the bottom up). Move nothing that the '
    'instruction does not ask for. Reply in JSON: {"goals": [{"objects": [], "onto": "", "arrangement": ""}], '
    '"problem": ""}. If these things cannot meet the instruction, give no goals and state the problem.'
)


@dataclass(frozen=True, slots=True)
class Interpretation:
    spec: CellSpec  # with the instruction and its goals; none if the model saw a problem
    problem: str


def _shape_word(solid: Solid) -> str:
    return "part" if solid.mesh else solid.kind


def describe_objects(spec: CellSpec) -> dict[str, str]:
    return {
        name: f"{solid.color} {_shape_word(solid)}"
        if isinstance(solid.color, str)
        else f"{_shape_word(solid)} of colour #{bytes(round(255 * level) for level in solid.rgb).hex()}"
        for name, solid in spec.objects.items()
    }


def goal_question(model_role: ModelRole, cell: Cell, instruction: str) -> Question[Interpretation]:
    """A reply is checked for sense but not for feasibility: asked again, a model would settle for another goal."""
    if len(cell.solids) > MAX_SOLIDS:
        raise InputError(f"an instruction is read in cells of up to {MAX_SOLIDS} fixtures and objects; write a `goal`")
    scene, looks = SceneState.of_file(cell).settled(), describe_objects(cell.spec)
    lines = []
    for name, solid in cell.solids.items():
        size = " x ".join(f"{2 * half:.3g}" for half in solid.half_extents)
        where = f" on {support}" if name in looks and (support := scene.support(name)) else ""
        x, y, _, _ = solid.pose @ (*solid.centre, 1)
        lines.append(f"{name}: {looks.get(name, 'fixed')}, {size} m,{where} at ({x:.2f}, {y:.2f})")

    def parse(text: str) -> Interpretation:
        reply = read_object(text)
        if not isinstance(reply["goals"], list):
            raise ValueError("goals must be a list")
        goals = [goal for entry in reply["goals"] for goal in _goals(scene, entry)]
        # A key that the file leaves out, such as `speed`, must stay the back end's to choose.
        keys = cell.spec.model_dump(exclude_unset=True)
        spec = parse_spec(keys | {"instruction": instruction, "goal": goals, "success": []})
        return Interpretation(spec, one_line(str(reply.get("problem", ""))))

    objects, count = {"type": "string", "enum": list(cell.objects)}, len(cell.objects)
    goal = {
        "objects": {"type": "array", "items": objects, "minItems": 1, "maxItems": count},
        "onto": {"type": "string", "enum": list(cell.solids)},
        "arrangement": {"type": "string", "enum": _ARRANGEMENTS},
    }
    answer = {
        "goals": {"type": "array", "items": object_schema(goal), "maxItems": count},
        "problem": {"type": "string", "maxLength": 160},
    }
    text = "\n".join([*lines, f"Instruction: {instruction}"])
    request = Request(_SYSTEM_PROMPT, text, schema=object_schema(answer), max_tokens=256 + 48 * count)
    return Question(model_role, "goal", None, request, parse)


def _goals(scene: SceneState, entry: Mapping[str, Any]) -> list[dict[str, Any]]:
    objects, onto, arrangement = entry["objects"], entry["onto"], entry["arrangement"]
    if arrangement not in _ARRANGEMENTS:
        raise ValueError(unknown("arrangement", str(arrangement), _ARRANGEMENTS))
    if not isinstance(objects, list) or not objects:
        raise ValueError("objects must be a list of one or more names")
    for name, known in (*((name, scene.cell.objects) for name in objects), (onto, scene.names)):
        if name not in known:
            raise ValueError(unknown("name", str(name), known))
    if scene.cell.solids[onto].wall:
        return [{"inside": {"objects": objects, "of": onto}}]
    if arrangement == _LOOSE or len(objects) == 1:
        return [{"put": {"objects": objects, "onto": onto}}]
    if onto in scene.cell.objects:
        return [
            {"put": {"objects": [name], "onto": under}} for name, under in zip(objects, [onto, *objects], strict=False)
        ]
    # The middle of a large surface may be out of reach, or where an arm stands.
    xy = scene.xy(objects[0] if scene.rests_on(objects[0], onto) else onto)
    return [{"stack": {"objects": objects, "xy": xy.tolist(), "ordered": arrangement == _ORDERED}}]

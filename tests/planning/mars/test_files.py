"""The score, and the layouts that plans and tasks come in."""

import csv
import json
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace

import pytest

from duomind_core.errors import InputError
from duomind_core.planning.mars.reading import parse_tasks, read_tasks
from duomind_core.planning.mars.score import Score, score
from duomind_core.planning.mars.submission import as_csv
from duomind_core.planning.mars.tasks import Condition, Plan, Task, TaskGoal
from support.mars_files import KITCHEN, carry, mars, plan, published, refusal, saved

RELAY = plan(panda="reach lime, grasp lime, place box", anymal_c="move box, push box panda")
AS_MARS = {"task_id": "Task_7", "answer": RELAY.answer()}


def asset(name, status, **more):
    return {"type": "asset", "name": name, "is_satisfied": True, "status": status, **more}


AS_VIKI = {
    "task_id": "Task_7",
    "robots": {"R1": "panda", "R2": "anymal_c", "R3": None},
    "idle_robots": ["panda"],
    "time_steps": [
        {"step": 1, "actions": {"R1": ["Reach", "lime"], "R2": ["Move", "box"], "R3": None}},
        {"step": 2, "actions": {"R1": ["Grasp", "lime"], "R2": ["Push", "box", "R1"], "R3": None}},
        {"step": 3, "actions": {"R1": ["Place", "box"], "R2": None, "R3": None}},
    ],
    "init_pos": {"R1": ["base"], "lime_0": ["R1"], "lime_1": None, "box_1": ["hall", "porch"], "cabinet_2": ["wall"]},
    "goal_constraints": [[asset("lime", {"pos.name": "box", "is_activated": None})]],
    "temporal_constraints": [[[asset("lime", {"pos.name": "R1"}, check_pos_type="aligned")]]],
}


def test_the_published_scores_are_reproduced_from_json_and_csv(tmp_path):
    plans, reference = published("mars/gpt4o_plans_with_published_scores.json"), published("mars/reference_plans.json")
    (tmp_path / "plans.csv").write_bytes(as_csv(read_tasks(plans)).encode())
    expected = {entry["task_id"]: entry["published_score"] for entry in json.loads(plans.read_text())}
    for path in plans, tmp_path / "plans.csv":
        command = [sys.executable, "-m", "duomind_core", "mars", "score", path, reference, "--json"]
        result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        assert {name: round(total, 4) for name, total in result["tasks"].items()} == expected
        assert round(result["mean"], 4) == 0.4318


def test_the_three_open_details_are_as_documented():
    reference = plan(fetch="move a, reach a, grasp a, move b", stompy="-, -, move c")
    assert score(plan(fetch="move a, reach a"), reference) == Score(
        0, step=2 / 4, prefix=2 / 4, type=2 / 4, length=2 / 4
    )
    longer = plan(fetch=f"{carry('a', 'b')}, move a", stompy="-, -, open c")
    assert score(longer, reference) == Score(1, step=3 / 6, prefix=2 / 4, type=4 / 4, length=4 / 6)
    assert score(Plan(reference.robots), reference).total == 0.1


def test_a_missing_task_scores_zero_and_is_named(tmp_path, capsys):
    reference = saved(tmp_path / "reference.json", [AS_MARS, AS_MARS | {"task_id": "other"}])
    assert mars("score", saved(tmp_path / "plans.json", AS_MARS), reference, "--json") == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["mean"], json.loads(out)["tasks"]) == (0.5, {"Task_7": 1, "other": 0})
    assert "no plan for 1 task: other" in err


def test_letter_case_and_every_layout_read_the_same(tmp_path, capsys):
    steps = [{label: words for label, words in step["actions"].items() if words} for step in AS_VIKI["time_steps"]]
    turns = {
        "system": "Plan.\nAvailable robot set: {'R1': 'panda', 'R2': 'anymal_c'}\n",
        "user": "<image>Box the lime.",
        "assistant": f"<think>Easy.</think><answer>{AS_VIKI['time_steps']}</answer>",
    }
    talk = {"messages": [{"role": role, "content": text} for role, text in turns.items()], "images": ["a/task_7.png"]}
    layouts = [AS_MARS, AS_VIKI, talk, AS_VIKI | {"time_steps": None, "ground_truth": steps}]
    layouts += [
        AS_VIKI | {"time_steps": None, "plan_answer": spell(AS_VIKI["time_steps"])} for spell in (json.dumps, repr)
    ]
    layouts += [json.loads(change(json.dumps(AS_MARS))) for change in (str.upper, str.lower)]
    layouts += [
        {"task_id": "task_7", "answer": AS_MARS["answer"] | {"action_plan": RELAY.answer()["action_plan"][::-1]}}
    ]
    assert [parse_tasks(layout)[0].plan for layout in layouts] == [RELAY] * len(layouts)
    bare = saved(tmp_path / "bare.json", {"task_id": "task_7", "ground_truth": steps})
    mars("score", bare, saved(tmp_path / "viki.json", AS_VIKI))
    assert "mean of 1 task: 1.0000" in capsys.readouterr().out


def test_a_viki_record_gives_the_scene_and_the_goal():
    [task] = parse_tasks(AS_VIKI)
    assert task.robots == ("panda", "anymal_c", "panda_2")
    assert task.scene.things == {"lime": "panda", "box": None, "cabinet": "wall"}
    assert (task.scene.doors, task.scene.boxes) == ({"cabinet": False}, {"box"})
    assert task.goal == TaskGoal((Condition("lime", "at", "box"),), (((Condition("lime", "near", "panda"),),),))


def test_the_published_conversations_are_read():
    tasks = read_tasks(published("viki/VIKI_L2.json"))
    assert len(tasks) == 495
    assert (tasks[0].id, tasks[0].plan.robots, len(tasks[0].plan.steps)) == ("7707", ("unitree_h1",), 11)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        (["answer"], None, "answer: missing"),
        (["answer"], [], "answer: expected an object"),
        (["answer", "selected_robots"], "Panda", "answer.selected_robots: expected a list"),
        (["answer", "selected_robots", 0], 3, "answer.selected_robots[0]: expected text"),
        (["answer", "action_plan"], None, "answer.action_plan: missing"),
        (["answer", "action_plan"], [{}] * 201, "answer.action_plan: may have up to 200"),
        (["answer", "action_plan", 1], None, "answer.action_plan[1]: missing"),
        (["answer", "action_plan", 1, "step"], 1, "answer.action_plan[1].step: step 1 is given twice"),
        (["answer", "action_plan", 1, "step"], 9, "answer.action_plan[1].step: expected a number from 1 to 3"),
        (["answer", "action_plan", 1, "step"], True, "answer.action_plan[1].step: expected a number"),
        (["answer", "action_plan", 2, "actions"], None, "answer.action_plan[2].actions: missing"),
        (["answer", "action_plan", 2, "actions", "Panda"], ["Place"], "answer.action_plan[2].actions.Panda: expected"),
        (["answer", "action_plan", 2, "actions", "Panda", 1], " ", "answer.action_plan[2].actions.Panda[1]: expected"),
        (["answer", "action_plan", 2, "actions", "PANDA"], ["Move", "a"], "answer.action_plan[2].actions: 'PANDA' is"),
    ],
)
def test_a_malformed_plan_is_one_invalid_plan_and_its_field_is_named(tmp_path, capsys, path, value, message):
    entry = parent = deepcopy(AS_MARS)
    for key in path[:-1]:
        parent = parent[key]
    parent[path[-1]] = value
    sound = {"task_id": "sound", "answer": plan(fetch=carry("a", "b")).answer()}
    bad, good = saved(tmp_path / "bad.json", [entry, sound]), saved(tmp_path / "good.json", [AS_MARS, sound])
    for files, totals in ((bad, good), {"Task_7": 0, "sound": 1}), ((good, bad), {"sound": 1}):
        assert mars("score", *files, "--json") == 0
        out, err = capsys.readouterr()
        assert (json.loads(out)["tasks"], f"bad.json: task Task_7: {message}" in err) == (totals, True)
    assert mars("check", bad, "--json") == 1
    results = json.loads(capsys.readouterr().out)["tasks"]
    reason, cause = ("missing", "there is no plan") if entry["answer"] is None else ("malformed", message)
    assert (results["sound"]["valid"], results["Task_7"]["fault"]["reason"]) == (True, reason)
    assert results["Task_7"]["fault"]["message"].startswith(cause)


def test_a_file_with_no_plan_to_go_by_is_refused(tmp_path):
    broken = saved(tmp_path / "broken.json", AS_MARS | {"answer": "Sorry, I cannot."})
    good = saved(tmp_path / "good.json", AS_MARS)
    assert "broken.json: task Task_7: answer: expected JSON" in refusal("score", good, broken)
    assert "answer: missing" in refusal("check", KITCHEN)


@pytest.mark.parametrize(
    ("row", "message"),
    [("t,['Fetch']", "answer.action_plan: missing"), ("t,[],[id(1)]", "action_plan: expected JSON or")],
)
def test_a_malformed_cell_costs_only_its_row(tmp_path, row, message):
    (tmp_path / "a.csv").write_text(f"task_id,answer.selected_robots,answer.action_plan\n{row}\nu,[],[]")
    bad, good = read_tasks(tmp_path / "a.csv")
    assert (bad.plan, message in bad.malformed, good.plan) == (None, True, Plan())


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.json", "", "not JSON"),
        ("a.json", "[" * 100_000, "recursion"),
        ("a.json", "task_id,answer\n", "the name of a CSV file must end in .csv"),
        ("a.json", "[]", "no tasks"),
        ("a.json", '[{"answer": {}}]', "entry 1: task_id: missing"),
        ("a.json", '[{"task_id": "a"}, {"task_id": "A"}]', "task A: task_id: given twice"),
        ("a.json", '{"version": 2, "tasks": []}', "version: expected 1"),
        ("a.json", '{"task_id": 1, "scene": {"a": "b", "b": "a"}}', "task 1: scene: the a lies in itself"),
        ("a.json", '{"task_id": 1, "scene": {"a": "b"}, "goal": [{"thing": "c", "at": "b"}]}', "goal[0].thing: exp"),
        (
            "a.json",
            json.dumps({"task_id": 1, "scene": {"cup": None}, "orders": [[[{"thing": "cup", "at": "sink"}] * 51]]}),
            "up to 50",
        ),
        ("a.json", '{"task_id": 1, "robots": ["Spot"]}', "robots[0]: expected one of Stompy"),
        ("a.csv", "id,plan\n1,2", "must name the columns"),
        ("a.csv", "task_id,answer.selected_robots\nt,['Fetch', 'Panda']", "task t: its row has more cells"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError) as caught:
        read_tasks(tmp_path / name)
    assert message in str(caught.value)


def test_text_stays_text_in_a_spreadsheet_and_reads_back(tmp_path):
    risky = ["=1+1", "+A1", "-2", "@SUM(A1)", "\t=1", " =1", "007", "1-2", "1e5", "TRUE", "'=1"]
    risky += ["March 3", "3-Sep", "9 PM", "(5)", "€5"]
    safe = ["task_1", "mars-1", 'Say "hi", then\nleave', "l'été", "'quoted'"]
    tasks = [Task(id=f"t{at}", instruction=text, plan=RELAY) for at, text in enumerate(risky + safe)]
    tasks.append(replace(tasks[0], id="=2"))
    (tmp_path / "out.csv").write_bytes(as_csv(tasks).encode())
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [row["task_description"] for row in rows[:-1]] == [f"'{text}" for text in risky] + safe
    assert rows[-1]["task_id"] == "'=2"
    assert read_tasks(tmp_path / "out.csv") == tasks


@pytest.mark.parametrize("above", ["sep=;\r\n", "Plans, by their task_id\r\n\r\n", "model;small\r\n;;\r\n"])
def test_rows_above_the_names_of_the_columns_are_passed_over(tmp_path, above):
    (tmp_path / "a.csv").write_text(f"{above}task_id;answer.selected_robots;answer.action_plan\r\nt;['Fetch'];[]\r\n")
    assert read_tasks(tmp_path / "a.csv") == [Task(id="t", plan=Plan(("fetch",)))]


@pytest.mark.parametrize("name", ["plans.json", "plans.csv"])
def test_the_example_is_planned_checked_and_scored_with_no_model(tmp_path, capsys, name):
    assert mars("plan", KITCHEN, "--out", tmp_path / name) == 0
    assert [len(task.plan.steps) for task in read_tasks(tmp_path / name)] == [5, 9, 8, 7]
    assert mars("check", tmp_path / name, KITCHEN, "--strict") == 0
    assert "4 of 4 plans valid, 0 of them lazy" in capsys.readouterr().out


def test_a_goal_past_the_search_s_limit_costs_only_its_own_task(tmp_path, capsys):
    def task(count):
        scene = {f"cup {at}": "table" for at in range(count)}
        return {"task_id": f"t{count}", "scene": scene, "goal": [{"thing": cup, "at": "sink"} for cup in scene]}

    assert mars("plan", saved(tmp_path / "tasks.json", [task(11), task(1)]), "--out", tmp_path / "out.json") == 1
    assert [len(task.plan.steps) for task in read_tasks(tmp_path / "out.json")] == [0, 5]
    assert "task t11: the search takes goals of up to 10 changes" in capsys.readouterr().err


UNCLOSED = {"system": 'Available robot set: {"R1": "Fetch"}', "user": "Go.", "assistant": "<answer>" * 100_000}
MOVE = {"Fetch": ["Move", "cup"]}


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"messages": [{"role": role, "content": text} for role, text in UNCLOSED.items()]}, "lacks an <answer>"),
        ({"answer": f"[{'(),' * 200_000}]"}, "answer: may have up to 524,288 characters"),
        ({"time_steps": [{"step": 2, "actions": MOVE}, MOVE]}, "step 2 is given twice"),
        ({"plan_answer": '[{"step": 1, "actions": {"R1": ["Mo'}, "plan_answer: expected JSON or a Python literal"),
    ],
)
def test_a_plan_that_is_cut_short_would_take_long_or_would_lose_a_step_is_malformed(entry, message):
    [task] = parse_tasks({"task_id": "t"} | entry)
    assert (task.plan, message in task.malformed) == (None, True)

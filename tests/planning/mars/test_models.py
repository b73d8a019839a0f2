"""The three methods that ask a model, against a scripted server."""

import json

import pytest
from PIL import Image

from duomind_core.errors import ModelError
from duomind_core.planning.mars.reading import read_tasks
from support.mars_files import KITCHEN, carry, mars, plan, refusal, saved
from validation.model_server import ModelServer, Status, in_turn

GOOD = plan(fetch=carry("mug", "shelf"))
ASTRAY = plan(fetch=carry("mug", "sink"))
BROKEN = plan(fetch="move mug, grasp mug")
FETCH = {"selected_robots": ["Fetch"]}
ONE_TASK = ["--instruction", "Shelve the mug.", "--robots", "Fetch,Panda"]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def planned(script, *options, model="small"):
    with ModelServer(script) as server:
        status = mars("plan", *options, "--model", model, "--model-url", server.url, "--out", "out.json")
    return status, [task.plan for task in read_tasks("out.json")], server.calls


def description(at="counter", place="shelf"):
    things = [{"name": "Mug", "at": at, "form": "plain"}, {"name": "hatch", "at": "unknown", "form": "shut"}]
    return {"robots": ["Fetch"], "things": things, "goal": [{"thing": "mug", "is": "at", "place": place, "stage": 0}]}


def test_the_model_names_the_scene_from_the_image_and_the_search_plans():
    Image.new("RGB", (1280, 720), "red").save("scene.jpg")
    script = in_turn(description(place="counter"), description(at="hatch"))
    status, [found], calls = planned(script, "--instruction", "Shelve the mug.", "--image", "scene.jpg")
    assert status == 0
    assert found == plan(fetch="move hatch, reach hatch, open hatch, reach mug, grasp mug, move shelf, place shelf")
    assert calls[0].images[0].shape == (360, 640, 3)
    assert "goal: it holds already" in calls[1].text


def test_a_task_with_a_scene_and_a_goal_costs_no_call():
    assert planned(in_turn(Status(500)), KITCHEN)[::2] == (0, [])


def test_the_strong_model_takes_over_where_the_small_one_fails():
    script = in_turn("A mug.", description())
    status, plans, calls = planned(script, *ONE_TASK, "--strong-model", "large", "--attempts", 1)
    assert (status, plans, [call.model for call in calls]) == (0, [GOOD], ["small", "large"])


@pytest.mark.parametrize("model", ["small", "gemini-small"])
def test_votes_count_only_for_plans_that_the_checker_and_the_judge_pass(tmp_path, model):
    longer = plan(fetch=f"move counter, {carry('mug', 'shelf')}")
    samples = in_turn(*(each.answer() for each in [longer, GOOD, GOOD] + [BROKEN, ASTRAY] * 3))

    def script(call):
        return {"grade": 1 if "sink" in call.text else 5} if "grade" in call.schema["properties"] else samples(call)

    Image.new("RGB", (8, 8)).save("scene.png")
    examples = saved(tmp_path / "examples.json", {"task_id": 0, "description": "Rinse it.", "answer": ASTRAY.answer()})
    options = ["--method", "vote", "--samples", 9, "--image", "scene.png", "--export", "tune.jsonl", "--seed", 4]
    status, plans, calls = planned(script, *ONE_TASK, *options, "--examples", examples, model=model)
    assert (status, plans, len(calls)) == (0, [GOOD], 9 + 3)
    settings = [call.body.get("generationConfig", call.body) for call in calls]
    assert [(each.get("temperature"), each.get("seed")) for each in settings[:10]] == [
        *((1, seed) for seed in range(4, 13)),
        (None, None),
    ]
    assert "Example: Rinse it." in calls[0].system
    exported = json.loads((tmp_path / "tune.jsonl").read_text())
    assert exported["messages"][1]["content"] == f"<image>{calls[0].text}"
    assert json.loads(exported["messages"][2]["content"]) == GOOD.answer()
    assert exported["images"] == [str(tmp_path / "scene.png")]


def test_a_vote_with_no_valid_plan_is_written_but_not_exported(tmp_path, capsys):
    status, plans, _ = planned(in_turn(BROKEN.answer()), *ONE_TASK, "--method", "vote", "--export", "tune.jsonl")
    assert (status, plans, (tmp_path / "tune.jsonl").read_text()) == (1, [BROKEN], "")
    assert "step 2: Fetch cannot Grasp mug" in capsys.readouterr().err


def test_the_loop_sends_the_checkers_and_the_monitors_objections_back():
    objection, consent = {"complete": False, "feedback": "Use the shelf."}, {"complete": True, "feedback": ""}
    script = in_turn(FETCH, BROKEN.answer(), FETCH, ASTRAY.answer(), objection, FETCH, GOOD.answer(), consent)
    status, plans, calls = planned(script, *ONE_TASK, "--method", "loop", "--strong-model", "large")
    assert (status, plans) == (0, [GOOD])
    assert [call.model for call in calls] == ["small"] * 2 + ["large"] * 6
    assert ["Panda" in call.text for call in calls[:2]] == [True, False]
    assert all("it must Reach the mug first" in call.text for call in calls[2:4])
    assert "Use the shelf." in calls[6].text


def test_a_useless_model_leaves_an_empty_plan_and_an_outage_keeps_the_answers_so_far(tmp_path):
    tasks = saved(tmp_path / "tasks.json", [{"task_id": name, "task_description": "Shelve it."} for name in "abc"])
    with pytest.raises(ModelError, match="401"):
        planned(in_turn("No.", description(), Status(401)), tasks, "--attempts", 1)
    assert [len(task.plan.steps) for task in read_tasks("out.json")] == [0, 5]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "give either TASKS"),
        (["--instruction", "Go."], "task task_1: goal: missing"),
        ([KITCHEN, "--method", "loop"], "needs --model"),
        ([KITCHEN, "--export", "a"], "go with --method vote"),
        ([KITCHEN, "--out", "nowhere/a.json"], "cannot write"),
        (["--instruction", "Go.", "--robots", "Fetch,Spot"], "--robots[1]: expected one of Stompy"),
        (["--instruction", "Go.", "--image", "a.png", "--model", "m", "--model-url", "http://127.0.0.1:1"], "no file"),
    ],
)
def test_bad_options_are_refused_before_any_call(options, cause):
    assert cause in refusal("plan", *options)

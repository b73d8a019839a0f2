"""The command's model options and `compare`, run as processes against a scripted server."""

import json
import subprocess
import sys
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap_ros2.decoder import DecoderFactory
from PIL import Image

import duomind_core as dm
from duomind_core.cli import main
from support.small_cells import BENCH, ONE_ARM, cube, stack
from validation.model_server import ModelServer, Say
from validation.scripted_minds import first_option

CELL = {"version": 1, "arms": ONE_ARM, "fixtures": BENCH, "objects": {"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)}}


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cell.yaml").write_text(json.dumps(CELL | {"goal": [stack("a", "b")]}))


def duomind(command, script, *arguments):
    with ModelServer(script) as server:
        options = ["cell.yaml", "--out", "out", "--model", "cheap", "--model-url", server.url, *arguments]
        done = subprocess.run([sys.executable, "-m", "duomind_core", command, *options], capture_output=True, text=True)
    assert "Traceback" not in done.stderr
    return done, server


def recorded(topic):
    with Path("out/run.mcap").open("rb") as file:
        reader = make_reader(file, decoder_factories=[DecoderFactory()])
        return [message.data for *_, message in reader.iter_decoded_messages(topics=[f"/duomind/{topic}"])]


def test_the_record_holds_what_the_model_saw_and_said_and_no_key(monkeypatch):
    monkeypatch.setenv("DUOMIND_MODEL_KEY", "a-key-for-this-test")
    Path("prompt.txt").write_text("Look closely.\n")
    options = "--observe", "camera", "--system-prompt", "prompt.txt", "--model-latency", "0.5"
    done, server = duomind("run", first_option, *options)
    assert done.returncode == 0
    calls = list(map(json.loads, recorded("models")))
    assert [(call["system"], call["prompt"]) for call in calls] == [("Look closely.", c.text) for c in server.calls]
    assert [json.loads(call["reply"]) for call in calls] == list(map(first_option, server.calls))
    assert "gray box" not in server.calls[0].text
    for index, camera in enumerate(["global", "wrist"]):
        frames = [np.asarray(Image.open(BytesIO(bytes(data)))) for data in recorded(f"models/left/{camera}")]
        assert np.array_equal(frames, [call.images[index] for call in server.calls])
    assert {json.loads(text)["belief"] for text in recorded("messages")} == {first_option(server.calls[0])["belief"]}
    text = Path("out/summary.json").read_text()
    usage = json.loads(text)["usage"]
    assert (usage["calls"], usage["latency_s"], usage["tokens_in"] + usage["tokens_out"]) == (2, 1.0, server.tokens)
    assert f"{server.tokens:,}" in done.stdout
    assert "a-key-for-this-test" not in text + done.stdout + str(calls)


def test_a_model_that_fails_exits_with_1_and_the_cause():
    done, _ = duomind("run", lambda _: "\x1b[2J no")
    assert done.returncode == 1
    assert "asking cheap for left's next step: no usable answer from the model after 3 attempts" in done.stderr
    assert "\x1b" not in done.stdout + done.stderr
    assert json.loads(Path("out/summary.json").read_text())["usage"]["rejected"] == 3


def test_compare_tabulates_three_stages_at_the_users_prices():
    script = lambda call: Say(first_option(call), thinking=50 * (call.model == "strong"))  # noqa: E731
    prices = "--price", "cheap=0.3,2.5", "--price", "strong=2,10"
    done, server = duomind("compare", script, "--strong-model", "strong", "--model-latency", "0.2", *prices)
    assert done.returncode == 0
    assert [call.model for call in server.calls] == ["cheap"] * 3 + ["strong"] * 4
    rates = {"cheap": (0.3, 2.5), "strong": (2, 10)}
    bills = [np.dot(rates[c.model], (c.tokens_in, c.tokens_out + c.tokens_thinking)) / 1e6 for c in server.calls]
    costs = [sum(bills[:3]), sum(bills[3:6]), bills[6]]
    stages = json.loads(Path("out/comparison.json").read_text())["stages"]
    assert [stage["cost"] for stage in stages] == pytest.approx(costs)
    rows = {line[:18].strip(): line[18:].split() for line in done.stdout.splitlines()}
    assert rows["cost"] == [f"{cost:.5f}" for cost in costs]
    assert (rows["thinking tokens"], rows["turns"]) == (["0", "150", "50"], ["4"] * 3)
    assert all(Path("out", stage["name"], "run.mcap").is_file() for stage in stages)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("run --model m", "needs its server's URL"),
        ("run --model-url URL", "none is named"),
        ("run --model lfet=m --model-url URL", "did you mean 'left'"),
        ("run --model m --model-url URL --model-latency nan", "model latency"),
        ("run --planning-interval 0", "planning interval"),
        ("run --patience 0", "patience"),
        ("run --time-limit -1", "time limit"),
        ("run --system-prompt absent.txt", "cannot read the system prompt"),
        ("run --strong-model s --model-url URL --schedule turns", "writes the schedule"),
        ("compare --model m --model-url URL", "both a model and a strong model"),
        ("compare --model m --strong-model s --model-url URL --price t=1,2", "unknown model 't'"),
        ("compare --model m --strong-model s --model-url URL --price m=-1,2", "zero or more"),
    ],
)
def test_bad_model_options_are_refused_before_any_call(arguments, cause):
    with ModelServer(first_option) as server:
        parsed = main._parser().parse_args([*arguments.replace("URL", server.url).split(), "cell.yaml", "--out", "out"])
        with pytest.raises(dm.InputError, match=cause):
            parsed.execute(parsed)
    assert server.calls == []
    assert not Path("out").exists()

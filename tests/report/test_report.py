"""When reports and clips are written, and how large they grow. tests/report/test_browser.py reads them."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import duomind_core as dm
from duomind_core.report import charts, spans
from duomind_core.report.record import Record
from duomind_core.report.run_page import write_report
from duomind_core.report.video import Video
from support.evaluated import QUICK
from support.reported import SHARED, Garbled, faulted_run
from validation.ideal_backend import IdealBackend

needs_ffmpeg = pytest.mark.skipif(not shutil.which("ffmpeg"), reason="ffmpeg is not installed")


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("cell.yaml").write_text(json.dumps(QUICK))


def duomind(*arguments, **environment):
    command = [sys.executable, "-m", "duomind_core", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)
    assert "Traceback" not in done.stderr
    return done


def page(folder="out"):
    return Path(folder, "report.html").read_text(encoding="utf-8")


def test_a_report_that_cannot_be_written_leaves_the_run_as_it_was(caplog):
    result = dm.run(QUICK, out="out", on_event=lambda *_: Path("out/report.html").mkdir(exist_ok=True))
    assert result.success
    assert Record.read("out").complete
    assert "no report was written" in caplog.text
    assert sorted(path.name for path in Path("out").iterdir()) == ["report.html", "run.mcap", "summary.json"]


def test_nor_does_it_harm_an_evaluation(caplog):
    evaluation = dm.evaluate(
        QUICK, episodes=1, out="out", workers=0, on_episode=lambda _: Path("out/report.html").mkdir()
    )
    assert (evaluation.complete, evaluation.overall.successes) == (True, 1)
    assert "no report was written" in caplog.text


def test_the_command_reports_on_a_run_that_was_cut_short():
    dm.run(QUICK, out="out", report=False)
    assert not Path("out/report.html").exists()
    os.truncate("out/run.mcap", Path("out/run.mcap").stat().st_size * 2 // 3)
    assert duomind("report", "out").returncode == 0
    assert "<title>quick: cut short</title>" in page()
    assert "pick up cube" in page()


def test_a_state_that_is_not_finite_is_reported():
    assert "not finite" in faulted_run("out", Garbled).failure
    assert 'id="faults"' in page()
    assert "nan" not in page().partition("<body>")[2].lower()


def test_a_step_that_never_began_is_not_drawn():
    record = Record.read(faulted_run("out").folder)
    assert any("place" in event.content["instruction"] for event in record.events_on("jobs"))
    drawn = {arm: [(span.kind, span.label) for span in found] for arm, found in spans.steps(record).items()}
    assert drawn == {"left": [("failed", "pick up a")], "right": [("failed", "pick up b")]}


def test_the_operator_takes_part_in_the_conversation():
    with dm.Workcell(SHARED, backend=IdealBackend, out="out") as team:
        team.live.event("operator", kind="message", text="a < b")
    assert ">operator</span></td><td>a &lt; b" in page()
    assert "operator: &quot;a &lt; b" in page().partition('id="log"')[2]


def test_the_size_has_a_bound():
    def size(events):
        with dm.Workcell(SHARED, backend=IdealBackend, out=str(events)) as team:
            for number in range(events):
                if number % (events // 100) == 0:
                    team.tick()
                team.live.event(
                    "status", arm="left", state=("moving", "stuck")[number % 2], waiting_for=None, kind=None
                )
                team.live.event("messages", arm="left", intention=f"{number:05}", subgoal="", belief="long " * 200)
        return len(page(str(events)))

    assert size(5000) < 1.05 * size(500) < 400_000
    assert "The first and last 200 of 5,000" in page("5000")


def test_thinning_keeps_shares_of_time_and_every_fault():
    edges = np.cumsum(np.random.default_rng(0).uniform(0.02, 0.4, 5001) * np.resize([1, 3], 5001)).tolist()
    many = [spans.Span(edges[i], edges[i + 1], ("moving", "waiting")[i % 2], "") for i in range(5000)]
    many[1234] = many[1234]._replace(kind="fault")
    few = charts.thinned(many, edges[-1])
    assert len(few) <= charts.MAX_SPANS
    (fault,) = (span for span in few if span.kind == "fault")
    assert fault.start == pytest.approx(many[1234].start, abs=edges[-1] / charts.MAX_SPANS)
    assert spans.seconds(span for span in few if span.kind == "moving") / edges[-1] == pytest.approx(0.75, abs=0.06)


def test_a_long_curve_keeps_its_least_value():
    values = np.ones(100_003)
    values[54_321] = 0.25
    _, kept = charts.extremes(np.arange(len(values)), values, np.fmin.reduceat)
    assert (len(kept) <= charts.MAX_POINTS, kept.min()) == (True, 0.25)


def test_an_edited_summary_is_refused_by_name():
    summary = dm.run(QUICK, out="out").folder / "summary.json"
    summary.write_text(json.dumps(json.loads(summary.read_bytes()) | {"makespan_s": "long"}))
    with pytest.raises(dm.InputError, match="no run writes"):
        write_report("out")


def test_a_price_for_no_model_is_refused():
    with pytest.raises(dm.InputError, match="a price for an unknown model 'cheap'"):
        dm.run(QUICK, out="out", prices={"cheap": (1, 2)})
    assert not Path("out").exists()


def test_a_missing_ffmpeg_is_refused_before_the_run():
    done = duomind("run", "cell.yaml", "--video", "--out", "out", PATH=str(Path.cwd()))
    assert (done.returncode, "needs ffmpeg" in done.stderr, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("video", "name", "cause"),
    [
        (Video(), "a.avi", r"\.mp4 or \.webp"),
        (Video(size=(161, 90)), "a.mp4", "even"),
        (Video(fps=0), "a.mp4", "1 to 50"),
    ],
)
def test_a_clip_that_cannot_be_made_is_refused(video, name, cause):
    with pytest.raises(dm.InputError, match=cause):
        video.check(name)


@needs_ffmpeg
def test_a_clip_lasts_as_long_as_the_run_and_shows_its_motion():
    record, video = Record.read(dm.run(QUICK, out="out").folder), Video(size=(160, 90), fps=2)
    try:
        video.check()
    except dm.InputError as error:
        pytest.skip(str(error))
    video.render(record, "-odd: name.mp4")
    decode = ["ffmpeg", "-v", "error", "-i", "file:-odd: name.mp4", "-f", "rawvideo", "-pix_fmt", "gray", "pipe:"]
    frames = np.frombuffer(subprocess.check_output(decode), np.uint8).reshape(-1, 90, 160).astype(int)
    assert len(frames) == np.ceil(2 * record.duration)
    assert np.abs(frames[2] - frames[0]).max() > 60 > np.abs(frames[-1] - frames[-2]).max()
    with pytest.raises(dm.DuoMindError, match="cannot write"):
        video.render(record, "missing/a.mp4")


def test_the_readme_shows_a_small_animation():
    path = Path(__file__).parents[2] / "docs/images/tower.webp"
    with Image.open(path) as image:
        assert image.n_frames > 100
    assert path.stat().st_size < 1_500_000

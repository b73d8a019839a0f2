"""Reports as Chromium shows them."""

import re

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.report.record import Record
from support.browser import browser_page, needs_chromium
from support.evaluated import QUICK, Troubled
from support.reported import MARKUP, SHARED, faulted_run, modelled_run
from validation.ideal_backend import IdealBackend

pytestmark = [needs_chromium, pytest.mark.xdist_group("report_browser")]


@pytest.fixture(scope="module")
def page():
    with browser_page(1200, 400) as page:
        yield page


@pytest.fixture(scope="module")
def modelled(tmp_path_factory):
    return modelled_run(tmp_path_factory.mktemp("modelled"))


def show(page, folder):
    """It asks for no other file, and breaks no rule of its own policy."""
    page.requests.clear()
    page.errors.clear()
    page.goto(address := (folder / "report.html").as_uri())
    assert (page.requests, page.errors) == ([address], [])


def tile(page, name):
    return page.locator(f"dt:text-is('{name}') ~ dd").all_inner_texts()


def rows(page, section):
    return [row.strip().split("\t") for row in page.locator(f"#{section} tbody tr").all_inner_texts()]


def test_the_figures_are_the_runs(page, modelled):
    result, heard = modelled
    show(page, result.folder)
    assert page.locator(".verdict").inner_text() == "success"
    assert tile(page, "makespan")[0] == f"{result.makespan_s:.2f} s"
    record = Record.read(result.folder)
    assert tile(page, "least clearance")[0] == f"{1e3 * min(map(record.cell.clearance, record.joints)):.0f} mm"
    usage = result.usage
    assert result.cost == pytest.approx(3e-6 * usage.tokens_in + 20e-6 * usage.tokens_out)
    assert tile(page, "tokens") == [f"{usage.tokens:,}", f"cost {result.cost:.5f}"]
    assert page.locator("#models details").count() == usage.calls
    assert {row[2] for row in rows(page, "conversation")} == {message["intention"] for message in heard.of("messages")}
    assert all(float(row[4].removesuffix(" s")) >= 0.1 for row in rows(page, "timeline"))  # thinking


def test_an_arm_with_nothing_to_do_is_idle_all_the_time(page, tmp_path):
    with dm.Workcell(SHARED, backend=IdealBackend, out=tmp_path) as team:
        team["left"].move_joints(team.cell.start[0] + 0.5).wait()
        team.sleep(team.time)
    show(page, tmp_path)
    left, right = (float(row[6].removesuffix("%")) for row in rows(page, "timeline"))
    assert (left, right) == (pytest.approx(50, abs=5), 100)


def test_the_picture_has_things_where_they_are(page, modelled):
    show(page, modelled[0].folder)

    def middle(selector):
        box = page.locator(f"#cell {selector}").bounding_box()
        return np.array([box["x"] + box["width"] / 2, -box["y"] - box["height"] / 2])

    origin = middle(".arm0 circle")
    scale = (middle(".arm1 circle") - origin)[0] / 1.1
    places = {
        ".before:has(title:text-is('a'))": (0.1, 0.45),
        ".object:has(title:text-is('a'))": (0.55, 0),
        ".zone": (0.55, 0),
    }
    for selector, xy in places.items():
        assert (middle(selector) - origin) / scale == pytest.approx(xy, abs=0.01)
    assert page.locator("#cell .zone").bounding_box()["width"] / scale == pytest.approx(0.2, abs=0.015)
    # Each arm's track reaches out to its own cube.
    assert middle("svg > polyline.arm0")[1] > origin[1] + 0.1 * scale
    assert middle("svg > polyline.arm1")[1] < origin[1] - 0.1 * scale


def test_bars_lie_under_their_times_at_every_zoom(page, modelled):
    result, heard = modelled
    show(page, result.folder)
    granted = heard.first_time("locks")
    waited, wait = next((time, event) for _, time, event in heard.events if event.get("state") == "waiting")
    scales = []
    for zoom in (1, 4, 16):
        page.click(f"label:has(#zoom{zoom})")
        marks = page.locator(".axis text:visible")
        first, last = (mark.bounding_box()["x"] for mark in (marks.first, marks.last))
        scales.append((last - first) / float(marks.last.text_content().removesuffix(" s")))
        waiting = page.locator(f".row:has(.name:text-is('{wait['arm']}')) rect.waiting").first
        for bar, time in ((page.locator("rect.held").first, granted), (waiting, waited)):
            assert bar.bounding_box()["x"] == pytest.approx(first - 4 + scales[-1] * time, abs=2)
        assert wait["waiting_for"] in waiting.text_content()
    assert scales[2] > 3.9 * scales[1] > 15 * scales[0]


def test_markup_from_a_model_or_a_file_stays_text(page, modelled):
    show(page, modelled[0].folder)
    assert page.locator("img, script").count() == 0
    assert page.title() == "shared: success"
    rejected = page.locator("details:has(.error)")
    rejected.locator("summary").click()
    for place in (page.locator("header"), page.locator("#conversation"), rejected):
        assert MARKUP in place.inner_text()


def test_the_policy_would_stop_a_script(page, modelled, tmp_path):
    text = (modelled[0].folder / "report.html").read_text(encoding="utf-8")
    (tmp_path / "page.html").write_text(text.replace("<main>", "<main><script>document.title=1</script>"), "utf-8")
    page.goto((tmp_path / "page.html").as_uri())
    assert page.title() == "shared: success"
    assert "Content Security Policy" in page.errors[-1]


def test_it_follows_the_colour_scheme_and_fits_a_phone(page, modelled):
    show(page, modelled[0].folder)
    for scheme, is_dark in (("dark", True), ("light", False)):
        page.emulate_media(color_scheme=scheme)
        colours = page.evaluate("['backgroundColor', 'color'].map(key => getComputedStyle(document.body)[key])")
        ground, ink = (int(re.findall(r"\d+", colour)[1]) for colour in colours)
        assert (ink - ground if is_dark else ground - ink) > 180
    page.set_viewport_size({"width": 390, "height": 400})
    width = page.evaluate("document.documentElement.scrollWidth")
    page.set_viewport_size({"width": 1200, "height": 400})
    assert width <= 390


def test_a_fault_comes_with_its_lead_up(page, tmp_path):
    result = faulted_run(tmp_path)
    show(page, tmp_path)
    assert page.locator(".failure").inner_text() == result.failure
    assert re.match(r"0\.6\d s: tracking error: right is", page.locator("#faults h3").inner_text())
    left, right = (line.bounding_box()["height"] for line in page.locator("figure").first.locator("polyline").all())
    assert right > 60 > 10 > left
    assert ["0.02 s", "right is moving"] in rows(page, "faults")


def test_an_evaluation_leads_to_its_kept_runs(page, tmp_path):
    cell = QUICK | {"name": "a/b #1?"}
    dm.evaluate(cell, episodes=3, out=tmp_path, backend=Troubled, workers=0, simulated=True)
    show(page, tmp_path)
    assert rows(page, "cells")[0][:4] == ["a/b #1?", "1/3", "33.3%", "6.1% to 79.2%"]
    assert rows(page, "causes")[0][:3] == ["2", "a/b #1?", r"ValueError: bad \x1b[NJ luck N"]
    page.locator("#kept-runs a").last.click()
    page.wait_for_url("**/runs/**")
    assert page.title() == "a/b #1?: failed"
    assert "seed 2" in page.locator("header").inner_text()

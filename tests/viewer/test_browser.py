"""`duomind run --watch` and `duomind view`, clicked through in Chromium."""

import shutil
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from playwright.sync_api import expect

import duomind_core as dm
from duomind_core.report.record import Record
from support.browser import browser_page, needs_chromium
from support.page_socket import start_page
from support.served import Processes, finish
from support.small_cells import cube, small_cell, stack

pytestmark = [needs_chromium, pytest.mark.slow]

TWO = small_cell({"a": cube(0.4, 0.2), "b": cube(0.4, -0.2)}, stack("a", "b"))
HOSTILE = "<img src=x onerror=alert(1)> {1+1} **b** first"


@pytest.fixture
def duomind(tmp_path):
    (tmp_path / "cell.yaml").write_text(TWO.spec.model_dump_json())
    expect.set_options(timeout=120_000)
    with Processes(tmp_path) as processes:
        yield partial(start_page, processes)


def click(page, name):
    page.get_by_role("button", name=name).click()


def set_number(page, value):
    """The box beside the page's one slider."""
    page.locator("input.mantine-NumberInput-input:visible").first.fill(str(value))


def assert_self_contained(page, url):
    assert [request for request in page.requests if not request.startswith(("blob:", "data:"))] == [url]
    assert page.errors == []


def test_stop_stops_the_arm_and_the_steered_job_is_finished(duomind, tmp_path):
    process, url = duomind("run", "cell.yaml", "--watch", "--stopped", "--approve", "--out", "out")
    with browser_page(620, 720, webgl=True) as page:
        page.goto(url)
        box = page.locator("input.mantine-TextInput-input:visible")
        box.click()  # Unlike `fill`, it waits until the box stands still and takes input.
        box.fill(HOSTILE)
        expect(box).to_have_value(HOSTILE)
        click(page, "Send")
        expect(page.get_by_text(f'operator: "{HOSTILE}"')).to_be_visible()
        set_number(page, 10)
        expect(page.get_by_text("set the speed to 10%")).to_be_visible()
        click(page, "Resume")
        page.get_by_label("Instruction", exact=True).first.click()
        page.get_by_role("option").last.click()
        click(page, "Approve for left")
        expect(page.get_by_text("left moving")).to_be_visible()
        click(page, "Stop")
        expect(page.get_by_text("s: stopped")).to_be_visible()
        page.wait_for_timeout(1500)
        set_number(page, 100)
        expect(page.get_by_text("set the speed to 100%")).to_be_visible()
        page.get_by_role("checkbox", name="Ask me first").click()
        expect(page.get_by_text("no longer approves")).to_be_visible()
        click(page, "Resume")
        expect(page.get_by_text("s: success")).to_be_visible()
        page.errors[:] = [error for error in page.errors if "WebSocket" not in error]  # The run has ended.
        assert_self_contained(page, url)
    assert finish(process)[0] == 0

    record = Record.read(tmp_path / "out", poses=False)
    last = {event.content["kind"]: event for event in record.events_on("operator")}
    stop, resume = last["stopped"].tick, last["resumed"].tick
    assert (last["message"].content["text"], last["revised"].tick < stop) == (HOSTILE, True)
    assert np.ptp(record.commands[stop - 25 : stop], axis=0).max() > 1e-3
    assert resume - stop > 75
    assert np.ptp(record.commands[stop + 10 : resume], axis=0).max() == 0
    assert np.ptp(record.joints[stop + 15 : resume], axis=0).max() < 1e-3
    assert record.summary["plans"] == 1


def test_a_record_that_was_cut_short_is_replayed_and_no_site_can_frame_or_reach_it(duomind, tmp_path):
    dm.run(TWO, out=tmp_path / "whole")
    record = shutil.copytree(tmp_path / "whole", tmp_path / "cut") / "run.mcap"
    record.write_bytes(record.read_bytes()[: record.stat().st_size * 2 // 3])
    process, url = duomind("view", "cut")

    class OtherSite(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            self.wfile.write(f'<iframe src="{url}"></iframe>'.encode())

    with browser_page(620, 720, webgl=True) as page, ThreadingHTTPServer(("127.0.0.1", 0), OtherSite) as site:
        page.goto(url)
        expect(page.get_by_text("0 s: replay")).to_be_visible()
        set_number(page, round(Record.read(record.parent).duration, 2))
        expect(page.get_by_text("the record was cut short")).to_be_visible()
        set_number(page, 0.2)
        expect(page.get_by_text("0 s: replay")).to_be_visible()
        expect(page.get_by_text("left moving")).to_be_visible()
        page.get_by_role("checkbox", name="Play").click()
        expect(page.get_by_text("the record was cut short")).to_be_visible()
        assert_self_contained(page, url)

        Thread(target=site.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{site.server_port}")
        attempt = """url => new Promise(done => {
            const socket = new WebSocket(url.replace("http", "ws"));
            socket.onopen = () => done("opened");
            socket.onerror = () => done("refused");
        })"""
        assert page.evaluate(attempt, url) == "refused"
        assert any("frame-ancestors" in error for error in page.errors)
        site.shutdown()
    assert finish(process, interrupt=True)[0] == 0

"""Who may talk to the page, and what a page's process can do to a run. Each test uses a server of its own."""

import os
import signal
from http.client import HTTPConnection
from threading import Event, Thread
from urllib.parse import urlsplit

import msgpack
import numpy as np
import pytest
import viser
from websockets.exceptions import InvalidStatus

import duomind_core as dm
from duomind_core.report.record import Record
from duomind_core.viewer.server import PageServer
from duomind_core.viewer.status_panel import StatusPanel
from support.page_socket import Panel, open_socket, start_page
from support.served import Processes, finish
from support.small_cells import cube, small_cell, stack
from validation.ideal_backend import IdealBackend
from validation.loop import ring


@pytest.fixture(scope="module")
def server():
    server = PageServer("cell", 0)
    yield server
    server.stop()


def get(server, path=None, **headers):
    address = urlsplit(server.url)
    connection = HTTPConnection(address.netloc)
    connection.request("GET", address.path if path is None else path, headers=headers)
    with connection.getresponse() as response:
        return response.status, response.headers


def test_it_listens_on_loopback_alone(server):
    port = f"{urlsplit(server.url).port:04X}"
    with open("/proc/net/tcp") as table:  # noqa: PTH123
        listening = [row[1] for row in map(str.split, table) if row[3] == "0A" and row[1].endswith(port)]
    assert listening == [f"0100007F:{port}"]


def test_the_page_cannot_be_framed_or_load_from_elsewhere(server):
    status, headers = get(server)
    policy = headers["Content-Security-Policy"].split("; ")
    assert status == 200
    assert {"frame-ancestors 'none'", "default-src 'none'", "connect-src 'self' blob: data:"} <= set(policy)


def test_the_page_needs_its_secret_our_name_and_no_query(server):
    address = urlsplit(server.url)
    paths = "/", "/index.html", address.path[:-1], f"{address.path}?websocket=ws://127.0.0.1:{address.port}"
    assert [get(server, path)[0] for path in paths] == [404] * 4
    assert get(server, Host=f"rebound.test:{address.port}")[0] == 403
    assert get(server, Host=f"localhost:{address.port}")[0] == 200


@pytest.mark.parametrize(
    "stranger",
    [
        {"origin": "http://other.test"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"origin": None},
        {"name": "rebound.test"},
        {"path": "/"},
    ],
)
def test_no_other_page_can_connect(server, stranger):
    with pytest.raises(InvalidStatus, match=r"HTTP 40[34]"):
        open_socket(server.url, **stranger)


def test_a_click_counts_before_the_first_frame_is_drawn_and_no_tunnel_opens(server, monkeypatch):
    tunnels, clicked = [], Event()
    monkeypatch.setattr(viser._viser, "ViserTunnel", lambda *address: tunnels.append(address))
    server.gui.add_button("Stop").on_click(lambda _: clicked.set())
    with open_socket(server.url) as own:
        own.send(msgpack.packb({"type": "ShareUrlRequest"}))
        Panel(own).set("Stop")
        assert clicked.wait(30)
    assert (server.request_share_url(), tunnels) == (None, [])


@pytest.mark.parametrize("port", ["taken", 65536, -1])
def test_a_port_that_cannot_be_had_is_bad_input(server, port):
    with pytest.raises(dm.InputError, match="cannot serve the page on port"):
        PageServer("cell", urlsplit(server.url).port if port == "taken" else port)


def test_words_stay_text_and_a_malformed_event_is_left_out():
    status, words = StatusPanel(["A"]), "<img src=x onerror=alert(1)>\ud800"
    status.take("messages", 0.0, dict.fromkeys(["intention", "belief", "claim", "uncertainty"], words) | {"arm": "A"})
    status.take("operator", 0.0, {"kind": "message", "text": words})
    for topic in ("status", "locks", "messages", "operator", "jobs", "plans", "faults"):
        status.take(topic, 0.0, {"arm": ["A"], "kind": {}})
    html = (status.arms_html() + status.messages_html()).encode()
    assert (html.count(b"&lt;img"), html.count(b"<img")) == (6, 0)


def test_a_frozen_page_holds_up_neither_the_ticks_nor_the_end(monkeypatch):
    monkeypatch.setattr("duomind_core.workcell.watch.sleep", lambda _: None)

    def work():
        with dm.Watch(on_open=lambda _: None).open(ring(1), backend=IdealBackend) as team:
            pages.append(team._page._child.process)
            os.kill(pages[0].pid, signal.SIGSTOP)
            for _ in range(200):  # far more than the socket holds
                team.live.event("messages", arm="A", intention="x" * 50_000)
                team.tick()

    pages = []
    (worker := Thread(target=work, daemon=True)).start()
    worker.join(120)
    pages[0].kill()
    assert not worker.is_alive()
    assert pages[0].returncode == -signal.SIGKILL


def test_the_command_is_steered_through_its_page_and_the_run_is_replayed(tmp_path):
    (tmp_path / "cell.yaml").write_text(small_cell({"a": cube(0.4, 0.2)}, stack("a")).spec.model_dump_json())
    with Processes(tmp_path) as processes:
        run, url = start_page(processes, "run", "cell.yaml", "--watch", "--stopped", "--approve", "--out", "out")
        with open_socket(url) as connection:
            panel = Panel(connection)
            panel.set("Tell the team", "gently")
            panel.set("Send")
            panel.set("Speed [%]", 10)
            panel.set("Resume")
            panel.set("Approve for left")
            panel.wait_for("</b> moving")
            panel.set("Stop")
            panel.wait_for("</b> idle")
            panel.set("Speed [%]", 100)
            panel.set("Ask me first", False)
            panel.set("Resume")
            panel.wait_for("s: success")
        assert finish(run)[0] == 0
        record = Record.read(tmp_path / "out", poses=False)
        last = {event.content["kind"]: event for event in record.events_on("operator")}
        assert last["message"].content["text"] == "gently"
        stop, resume = last["stopped"].tick, last["resumed"].tick
        assert last["approved"].tick <= stop < resume
        assert np.ptp(record.commands[resume - 2 : resume], axis=0).max() == 0
        assert url.rpartition("/")[2] not in str([record.summary, record.events])

        file = tmp_path / "out" / "run.mcap"
        file.write_bytes(file.read_bytes()[:-40])
        view, url = start_page(processes, "view", "out")
        with open_socket(url) as connection:
            panel = Panel(connection)
            panel.set("Time [s]", round(record.duration, 2))
            panel.wait_for("cut short")
            panel.set("Time [s]", 0.0)
            panel.wait_for("0 s: replay")
        assert finish(view, interrupt=True)[0] == 0


def test_the_live_page_draws_an_object_that_is_added_and_drops_one_that_is_removed():
    urls = []
    with (
        dm.Watch(on_open=urls.append).open(small_cell({"a": cube(0.4, 0.2)}), backend=IdealBackend) as team,
        open_socket(urls[0]) as connection,
    ):
        panel = Panel(connection)
        team.add_object("b", cube(0.6, -0.1))
        team.remove_object("a")
        team.sleep(0.2)
        team.add_object("c", cube(0.3, 0))
        team.sleep(0.2)
        panel.wait_for("c was added")
        objects = [place for name, place in panel.places.items() if name.startswith("/object")]
    np.testing.assert_allclose(objects, [[0.6, -0.1, 0.02], [0.3, 0, 0.02]], atol=1e-6)

"""The tower with the cell and each agent apart, in network namespaces that lose a fifth of their packets."""

import json
import os
import shutil
import subprocess
from contextlib import ExitStack
from ctypes.util import find_library

import pytest

from support.served import DOMAIN, Processes, events, finish, read_until, recorded

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(os.geteuid() or not shutil.which("nft"), reason="needs root, iproute2 and nftables"),
]

ARMS = ["FR3_1", "FR3_2", "FR3_3"]
LOSS = """table ip loss { chain in { type filter hook prerouting priority -450;
    iifname != "lo" counter
    iifname != "lo" numgen random mod 100 < 20 counter drop
}; }"""


class Hosts(Processes):
    """The bridge is in the cell's namespace, and none has a route to anywhere else."""

    def __enter__(self):
        self.names = {host: f"duomind{os.getpid()}{host}" for host in ("cell", *ARMS)}
        self.addresses = {host: f"10.61.0.{number}" for number, host in enumerate(self.names, start=1)}
        with ExitStack() as undo:
            for host, name in self.names.items():
                subprocess.run(["ip", "netns", "add", name], check=True)
                undo.callback(subprocess.run, ["ip", "netns", "delete", name], check=True)
                if host == "cell":
                    self._ip(host, "link add eth0 type bridge")
                else:
                    self._ip("cell", f"link add {host} master eth0 up type veth peer name eth0 netns {name}")
                self._ip(host, f"address add {self.addresses[host]}/24 dev eth0", "link set lo up")
                self._ip(host, "link set eth0 up gso_max_segs 1")  # or many packets would cross, and be lost, as one
                subprocess.run([*self.inside(host), "nft", "-f", "-"], input=LOSS, text=True, check=True)
            self.push(undo.pop_all())
        return self

    def inside(self, host):
        return ["ip", "netns", "exec", self.names[host]]

    def tower(self):
        return self.serve("tower", *(f"--peer={self.addresses[arm]}" for arm in ARMS), inside=self.inside("cell"))

    def agent(self, arm, *options):
        return self.duomind("agent", arm, "--peer", self.addresses["cell"], *options, inside=self.inside(arm))

    def judge(self, cell, agents):
        for process in (cell, *agents):
            status, output = finish(process)
            assert status == 0, output
        arrived = dropped = 0
        for host in self.names:
            listing = json.loads(subprocess.check_output([*self.inside(host), "nft", "-j", "list", "ruleset"]))
            rules = [entry["rule"]["expr"] for entry in listing["nftables"] if "rule" in entry]
            first, second = (part["counter"]["packets"] for rule in rules for part in rule if "counter" in part)
            arrived, dropped = arrived + first, dropped + second
        summary = self.summary()
        figures = {key: summary[key] for key in ("makespan_s", "plans", "refused_datagrams")}
        figures["lost"] = [event for event in events(self.folder / "out", "agents") if event["kind"] == "lost"]
        print(f"{dropped} of {arrived} packets lost; {figures}")
        assert 0.17 < dropped / arrived < 0.23
        assert (summary["success"], summary["contacts"]) == (True, [])
        return summary

    def _ip(self, host, *commands):
        subprocess.run(["ip", "-n", self.names[host], "-batch", "-"], input="\n".join(commands), text=True, check=True)


@pytest.fixture
def hosts(tmp_path):
    with Hosts(tmp_path) as hosts:
        yield hosts


def test_the_tower_is_built_under_packet_loss(hosts):
    summary = hosts.judge(hosts.tower(), [hosts.agent(arm) for arm in ARMS])
    assert summary["teamwork"]["accepted"] == dict.fromkeys(ARMS, 6)


def test_the_tower_is_built_though_an_agent_is_killed_and_restarted(hosts):
    cell, agents = hosts.tower(), {arm: hosts.agent(arm) for arm in ARMS}
    read_until(cell, "FR3_2: pick up")
    agents["FR3_2"].kill()
    read_until(cell, "FR3_2: its agent is lost")
    agents["FR3_2"] = hosts.agent("FR3_2")
    assert hosts.judge(cell, agents.values())["teamwork"]["accepted"] == dict.fromkeys(ARMS, 6)
    own = [event["kind"] for event in events(hosts.folder / "out", "agents") if event["arm"] == "FR3_2"]
    assert own == ["joined", "lost", "joined"]


def test_the_tower_is_built_while_commands_are_forged_and_replayed(hosts):
    cell = hosts.tower()
    inside = hosts.inside("FR3_1")
    read_until(
        hosts.python("-m", "support.tcp_relay", hosts.key, DOMAIN, hosts.addresses["cell"], inside=inside), "relaying"
    )
    summary = hosts.judge(cell, [hosts.duomind("agent", "FR3_1", inside=inside), *map(hosts.agent, ARMS[1:])])
    assert min(summary["refused_datagrams"][reason] for reason in ("forged", "replayed")) >= 1
    assert (summary["teamwork"]["accepted"], summary["teamwork"]["refused"]) == (dict.fromkeys(ARMS, 6), 0)


@pytest.mark.skipif(not (find_library("EGL") or find_library("OSMesa")), reason="needs EGL or OSMesa")
def test_camera_frames_reach_a_model_under_packet_loss(hosts):
    cell = hosts.tower()
    code = (
        "import sys; from validation.model_server import ModelServer\n"
        "from validation.scripted_minds import first_option\n"
        "with ModelServer(first_option) as server: print(server.url, flush=True); server.closing.wait(150)"
    )
    url = hosts.python("-c", code, inside=hosts.inside("FR3_1")).stdout.readline().strip()
    seeing = hosts.agent("FR3_1", "--model", "cheap", "--model-url", url, "--observe", "both")
    summary = hosts.judge(cell, [seeing, *map(hosts.agent, ARMS[1:])])
    assert len(recorded(hosts.folder / "out", "models/FR3_1/global")) == summary["usage"]["calls"] >= 3

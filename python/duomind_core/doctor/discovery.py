"""Checks that two processes find each other on DDS. Run as a module, it is the second process."""

import subprocess
import sys
from secrets import token_hex

from duomind_core.doctor.finding import Finding, lacking
from duomind_core.errors import DuoMindError
from duomind_core.transport.cdr import STRING, encode_string
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network

PATIENCE = 10.0  # s, the second process's start included


def check_discovery(network: Network, *, needed: bool) -> Finding:
    topic = f"/duomind_doctor_{token_hex(8)}"
    ports = f"UDP ports {network.ports[0]} to {network.ports[-1]}"
    try:
        with Participant(network) as participant:
            reader = participant.ros_reader(topic, STRING, latched=True)
            command = [sys.executable, "-P", "-m", __name__, str(network.domain), topic]
            with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL):
                heard = participant.wait(reader, timeout=PATIENCE)
    except DuoMindError as error:
        fix = f"check each --peer, bring loopback up, and free {ports} or choose another --domain"
        return Finding(lacking(needed), "DDS", str(error), fix)
    if not heard:
        text = f"a second process on this machine was not heard in {PATIENCE:g} s, in domain {network.domain}"
        return Finding(lacking(needed), "DDS", text, f"let {ports} through the firewall on loopback")
    routes = [f"{peer} is routed through {ours}" for peer, ours in network.routes().items() if peer != ours]
    return Finding("ok", "DDS", "; ".join([f"two local processes find each other in domain {network.domain}", *routes]))


def _answer(domain: str, topic: str) -> None:
    with Participant(Network(int(domain))) as participant:
        participant.ros_writer(topic, STRING, latched=True).write(encode_string("here"))
        sys.stdin.read()  # ends when the first process is done, or has died


if __name__ == "__main__":
    _answer(*sys.argv[1:])

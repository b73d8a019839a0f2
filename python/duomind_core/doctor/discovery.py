"""Checks that two processes find each other on DDS."""

import subprocess
from contextlib import ExitStack, closing
from secrets import token_hex
from socket import socket

from duomind_core.doctor.finding import Finding, lacking
from duomind_core.errors import DuoMindError
from duomind_core.transport.cdr import STRING, encode_string
from duomind_core.transport.child_process import Child, Parent
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network

PATIENCE = 10.0  # s, the second process's start included


def check_discovery(network: Network, *, needed: bool) -> Finding:
    topic = f"/duomind_doctor_{token_hex(8)}"
    ports = f"UDP ports {network.ports[0]} to {network.ports[-1]}"
    try:
        with Participant(network) as participant:
            reader = participant.ros_reader(topic, STRING, latched=True)
            with closing(Child(f"{__name__}:serve", "the second process", output=subprocess.DEVNULL)) as child:
                child.submit("announce", network.domain, topic)
                heard = participant.wait(reader, timeout=PATIENCE)
    except DuoMindError as error:
        fix = f"check each --peer, bring loopback up, and free {ports} or choose another --domain"
        return Finding(lacking(needed), "DDS", str(error), fix)
    if not heard:
        text = f"a second process on this machine was not heard in {PATIENCE:g} s, in domain {network.domain}"
        return Finding(lacking(needed), "DDS", text, f"let {ports} through the firewall on loopback")
    routes = [f"{peer} is routed through {ours}" for peer, ours in network.routes().items() if peer != ours]
    return Finding("ok", "DDS", "; ".join([f"two local processes find each other in domain {network.domain}", *routes]))


class _Announcer(ExitStack):
    def announce(self, domain: int, topic: str) -> None:
        self._writer = self.enter_context(Participant(Network(domain))).ros_writer(topic, STRING, latched=True)
        self._writer.write(encode_string("here"))


def serve(connection: socket) -> None:
    """The second process."""
    with _Announcer() as announcer:
        Parent(connection).serve(announcer)

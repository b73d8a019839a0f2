"""Who hears whom on DDS, between two network namespaces that are joined to nothing but each other."""

import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from duomind_core.transport.network import FINDABLE_CYCLONEDDS
from support.ros_wire import eventually

NEAR, FAR = "10.77.0.1", "10.77.0.2"

# Leaves its letter on a ROS topic. For each line of input, it prints the letters that it has heard.
NODE = """
import sys
from duomind_core.transport.cdr import STRING, encode_string
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network
with Participant(Network(0, sys.argv[2:])) as participant:
    participant.ros_writer("/names", STRING, latched=True).write(encode_string(sys.argv[1]))
    reader, heard = participant.ros_reader("/names", STRING, latched=True), []
    for _ in sys.stdin:
        heard += [chr(message[8]) for message in reader.take()]
        print("".join(sorted(heard)), flush=True)
"""
# The same on the library alone, which reads CYCLONEDDS_URI as it does under a ROS node.
CYCLONEDDS_NODE = """
import sys
from cyclonedds import domain, idl, pub, qos, topic
String = idl.make_idl_struct("String_", "std_msgs::msg::dds_::String_", {"data": str})
participant = domain.DomainParticipant(0)
latched = qos.Qos(qos.Policy.Durability.TransientLocal, qos.Policy.Reliability.Reliable(0))
writer = pub.DataWriter(participant, topic.Topic(participant, "rt/names", String), latched)
writer.write(String(sys.argv[1]))
for _ in sys.stdin:
    print("up", flush=True)
"""
# Prints the ports at which a datagram was delivered. For the others the kernel says that nothing listens.
KNOCK = """
import socket, sys
delivered = []
for port in map(int, sys.argv[2:]):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as door:
        door.connect((sys.argv[1], port))
        door.settimeout(0.3)
        door.send(b"hello")
        try:
            door.recv(1)
        except ConnectionRefusedError:
            continue
        except TimeoutError:
            pass
        delivered.append(port)
print(delivered)
"""


class Host:
    """A network namespace, which lasts as long as the stack."""

    def __init__(self, stack, unshare):
        self._stack, self.enter = stack, []
        holder = self._start(*unshare, "--net", "cat")
        ask(holder)
        self.pid = holder.pid
        self.enter = ["nsenter", f"--target={self.pid}", "--user", "--net", "--preserve-credentials"]

    def run(self, *command):
        return subprocess.check_output([*self.enter, *command], text=True)

    def node(self, *arguments, program=NODE, environment=()):
        node = self._start("env", "-u", "CYCLONEDDS_URI", *environment, sys.executable, "-c", program, *arguments)
        ask(node)
        return node

    def udp_ports(self):
        sockets = self.run("cat", "/proc/net/udp", "/proc/net/udp6").splitlines()
        return [int(line.split()[1].partition(":")[2], 16) for line in sockets if "local_address" not in line]

    def knock(self, address, ports):
        return json.loads(self.run(sys.executable, "-c", KNOCK, address, *map(str, ports)))

    def _start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return self._stack.enter_context(subprocess.Popen([*self.enter, *command], **pipes))


def ask(process):
    print(file=process.stdin, flush=True)
    line = process.stdout.readline()
    assert line, "it has ended"
    return line.strip()


@pytest.fixture
def hosts(capfd):
    if subprocess.run(["unshare", "--map-root-user", "--net", "true"]).returncode:
        pytest.skip("needs user namespaces")
    with ExitStack() as stack:
        near = Host(stack, ["unshare", "--map-root-user"])
        far = Host(stack, [*near.enter, "unshare"])
        near.run(*f"ip link add eth0 type veth peer name eth0 netns {far.pid}".split())
        for host, address in ((near, NEAR), (far, FAR)):
            host.run("sh", "-ec", f"ip address add {address}/24 dev eth0; ip link set eth0 up; ip link set lo up")
        yield near, far
    assert not capfd.readouterr().err


@pytest.mark.parametrize(("peers", "delivered"), [((), set()), (("localhost",), set()), ((FAR,), {7410, 7411})])
def test_a_packet_from_another_host_reaches_a_socket_only_if_peers_are_named(hosts, peers, delivered):
    near, far = hosts
    near.node("a", *peers)
    ports = near.udp_ports()
    assert {7410, 7411} <= set(ports)
    reached = set(far.knock(NEAR, ports))
    assert reached >= delivered if delivered else not reached


@pytest.mark.slow
def test_another_host_is_heard_only_by_name(hosts):
    """The far nodes come first, so that their greetings arrive while the near ones start."""
    near, far = hosts
    nodes = [far.node("b", NEAR), far.node("B"), near.node("A"), near.node("a", FAR)]
    eventually(lambda: [ask(node) for node in nodes] == ["Bab", "Bb", "Aa", "Aab"])


@pytest.mark.slow
def test_a_node_on_cyclonedds_is_found_with_the_setting_that_we_advise(hosts):
    near, _ = hosts
    ours = near.node("a")
    near.node("x", program=CYCLONEDDS_NODE)
    near.node("y", program=CYCLONEDDS_NODE, environment=[f"CYCLONEDDS_URI={FINDABLE_CYCLONEDDS}"])
    eventually(lambda: "y" in ask(ours))
    assert ask(ours) == "ay"

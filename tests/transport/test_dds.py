"""Raw DDS topics, between real participants on loopback."""

import argparse
import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
from cyclonedds import domain, idl, sub, topic
from cyclonedds.qos import Policy, Qos

import duomind_core as dm
from duomind_core.backends.tf_listener import TfListener
from duomind_core.cli.options.network import add_network_arguments, read_network
from duomind_core.errors import BackendError, InputError
from duomind_core.transport import cdr
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network
from support.ros_wire import PATIENCE, eventually, own_network
from support.tf_messages import tf_message

HEADER = b"\0\1\0\0"
# Leaves one latched message, and stays until its input is closed.
ANNOUNCER = """
import sys
from duomind_core.transport.dds import Participant
from duomind_core.transport.network import Network
with Participant(Network(int(sys.argv[1]))) as participant:
    participant.writer(*sys.argv[2:4], latched=True).write(bytes.fromhex(sys.argv[4]))
    sys.stdin.read()
"""


@pytest.fixture
def network():
    with own_network() as network:
        yield network


def announce(network, message, name="names", kind="test::Name", **options):
    command = [sys.executable, "-c", ANNOUNCER, str(network.domain), name, kind, message.hex()]
    return subprocess.Popen(command, stdin=subprocess.PIPE, **options)


def gather(take, count):
    heard = []
    eventually(lambda: heard.extend(take()) or len(heard) >= count)
    return heard


@pytest.mark.parametrize("count", [2, pytest.param(16, marks=pytest.mark.slow)])
def test_processes_meet_and_two_domains_do_not(network, count):
    names = [HEADER + b"%4d" % index for index in range(count)]
    with own_network() as other, ExitStack() as stack:
        stack.enter_context(announce(other, HEADER + b"else"))
        for name in names:
            stack.enter_context(announce(network, name))
        here, there = (
            stack.enter_context(Participant(one)).reader("names", "test::Name", latched=True, depth=64)
            for one in (network, other)
        )
        assert gather(there.take, 1) == [HEADER + b"else"]
        assert sorted(gather(here.take, len(names))) == names
        assert (here.matches, there.matches, there.take()) == (len(names), 1, [])


def test_the_environment_cannot_reconfigure_us(network, tmp_path):
    tracing = f"<Tracing><Verbosity>config</Verbosity><OutputFile>{tmp_path}/trace</OutputFile></Tracing>"
    environment = os.environ | {"CYCLONEDDS_URI": f"<CycloneDDS><Domain>{tracing}</Domain></CycloneDDS>"}
    with announce(network, HEADER + b"here", env=environment), Participant(network) as participant:
        assert gather(participant.reader("names", "test::Name", latched=True).take, 1) == [HEADER + b"here"]
    assert not list(tmp_path.iterdir())


def test_a_listener_that_comes_late_gets_every_base(network):
    bases = [tf_message([("world", f"base{index}", 0, [index, 0, 0], [0, 0, 0, 1])]) for index in range(4)]
    with Participant(network) as participant:
        for base in bases:
            participant.ros_writer("/tf_static", cdr.TF_MESSAGE, latched=True, depth=1).write(base)
        listener, cache = TfListener(network), dm.TransformCache()
        for message in gather(lambda: listener.take()[1], 4):
            cache.ingest(message, static=True)
        listener.close()
    assert [cache.lookup("world", f"base{index}")[0, 3] for index in range(4)] == [0, 1, 2, 3]


def test_a_burst_arrives_in_order_as_far_as_the_depth(network):
    burst = [HEADER + b"%4d" % index for index in range(200)] + [HEADER + bytes(range(256)) * 1000]
    with Participant(network) as participant:
        deep, shallow = (participant.reader("burst", "test::Any", depth=depth) for depth in (256, 3))
        writer = participant.writer("burst", "test::Any")
        assert not participant.wait(deep, shallow, timeout=0)
        for message in burst:
            writer.write(message)
        assert participant.wait(deep, timeout=PATIENCE)
        assert writer.flush(PATIENCE)
        assert (writer.matches, deep.take(), shallow.take(), deep.take()) == (2, burst, burst[-3:], [])


def test_a_peer_that_checks_layouts_understands_ours(network):
    @dataclass
    class String(idl.IdlStruct, typename="std_msgs::msg::dds_::String_"):
        data: str

    message = cdr.encode_string("hello")
    with announce(network, message, "rt/words", "std_msgs::msg::dds_::String_"), Participant(network):
        peer = domain.DomainParticipant(network.domain)
        latched = Qos(Policy.Durability.TransientLocal, Policy.Reliability.Reliable(0))
        reader = sub.DataReader(peer, topic.Topic(peer, "rt/words", String), latched)
        assert eventually(reader.take)[0].data == "hello"


def test_participants_share_a_domain_and_close_apart(network):
    first, second = Participant(network), Participant(network)
    reader, writer = first.reader("a", "test::Any"), second.writer("a", "test::Any")
    with pytest.raises(InputError, match="cannot also join"):
        Participant(Network(network.domain, ("localhost",)))
    second.close()
    second.close()
    assert (reader.matches, reader.take()) == (0, [])
    with pytest.raises(BackendError, match="cannot send"):
        writer.write(HEADER + b"late")
    with pytest.raises(InputError, match="closed"):
        second.reader("a", "test::Any")
    first.close()
    Participant(Network(network.domain, ("localhost",))).close()


def test_the_default_is_this_machine_and_ros_domain_id(monkeypatch):
    parser = argparse.ArgumentParser()
    add_network_arguments(parser)
    monkeypatch.delenv("ROS_DOMAIN_ID", raising=False)
    assert read_network(parser.parse_args([])) == Network(0, ())
    assert Network().routes() == {"127.0.0.1": "127.0.0.1"}
    monkeypatch.setenv("ROS_DOMAIN_ID", "7")
    assert Network().domain == 7
    named = Network(3, ("b", "a"))
    assert read_network(parser.parse_args(named.arguments())) == named
    monkeypatch.setenv("ROS_DOMAIN_ID", "seven")
    with pytest.raises(InputError, match="ROS_DOMAIN_ID"):
        Network()


@pytest.mark.parametrize(
    "given", [(233,), (-1,), (True,), (0, "host"), (0, ['"/><x']), (0, ["host:7400"]), (0, [""]), (0, ["a"] * 65)]
)
def test_a_bad_network_is_refused(given):
    with pytest.raises(InputError, match=r"domain|peer"):
        Network(*given)

"""Keys, and sessions over a faulty network, on a clock of the test's own."""

import os
import random
import stat

import pytest

import duomind_core as dm
from duomind_core.errors import SilenceError
from duomind_core.transport import sealing
from duomind_core.transport.caller import Caller
from duomind_core.transport.hub import Hub
from duomind_core.transport.keys import Key, key_path, read_key, serving_key
from duomind_core.transport.sealing import MAX_PAYLOAD, SILENCE, Datagram, Kind, Window, unseal
from support.faulty_link import Air

KEY = Key(bytes(range(32)))


class Rig:
    """A hub that echoes."""

    def __init__(self, **faults):
        self.air, self.now, self.callers, self.served = Air(**faults), 0.0, [], []
        self.restart()

    def restart(self):
        self.hub = Hub(KEY, self.air.hub, ["left", "right"], self._echo, clock=lambda: self.now)

    def call(self, address="", key=KEY):
        self.end = self.air.caller(address)
        self.callers.append(Caller(key, self.end, address, patience=5, clock=lambda: self.now))
        return self.callers[-1]

    def run(self, seconds):
        for _ in range(round(seconds / 0.01)):
            self.now += 0.01
            for part in (*self.callers, self.hub):
                part.pump()

    def _echo(self, incoming):
        self.session = incoming.session
        self.served.append(incoming.payload)
        incoming.reply(lambda: incoming.payload.upper())


@pytest.mark.parametrize("seed", range(5))
def test_a_burst_sent_before_the_hub_is_found_is_served_exactly_once(seed):
    rig = Rig(loss=0.3, repeats=0.3, delays=0.5, seed=seed)
    caller, payloads = rig.call("left"), [f"step {number}".encode() for number in range(100)]
    replies = [caller.request(payload) for payload in payloads]
    rig.run(4)
    assert [reply.result(0) for reply in replies] == [payload.upper() for payload in payloads]
    assert sorted(rig.served) == sorted(payloads) != rig.served
    assert not rig.session.replies


def test_a_recording_of_a_whole_session_is_worthless_during_it_after_it_and_after_a_restart():
    rig = Rig()
    rig.call("left").request(b"move")
    rig.run(0.5)
    recording = list(rig.air.to_hub)

    def replay():
        before = rig.hub.refused["replayed"]
        for datagram in recording * 2:
            rig.air.hub.inbox.append(datagram)
            rig.run(0.01)
        assert rig.hub.refused["replayed"] - before == 2 * (len(recording) - 1)  # all but the hello

    replay()
    successor = rig.call("left")
    rig.run(SILENCE + 1)
    replay()
    still_seated = successor.request(b"next")
    rig.run(0.1)
    assert still_seated.result(0) == b"NEXT"
    rig.callers.clear()
    rig.restart()
    replay()
    assert rig.served == [b"move", b"next"]


def test_a_recording_of_the_hub_means_nothing_to_a_restarted_caller():
    rig = Rig()
    rig.call("left").request(b"may I?")
    rig.run(0.5)
    rig.air.hub.cut = True
    reply = rig.call("left").request(b"may I?")
    rig.end.inbox.extend(rig.air.to_callers)
    rig.run(5.1)
    with pytest.raises(dm.LinkError, match="no cell answered in 5 s"):
        reply.result(0)


def test_no_altered_cut_reflected_or_foreign_datagram_is_served():
    rig = Rig()
    caller = rig.call("left")
    rig.run(0.05)
    rig.end.cut = True
    caller.request(b"move")
    rig.run(0.01)
    genuine = rig.air.to_hub[-1]
    flipped = [genuine[:at] + bytes([genuine[at] ^ 1]) + genuine[at + 1 :] for at in range(len(genuine))]
    forged = [*flipped, *(genuine[:at] for at in range(len(genuine))), unseal(KEY, genuine).seal(Key.random())]
    rig.air.hub.inbox.extend([*forged, *rig.air.to_callers])
    rig.hub.pump()
    assert (rig.served, rig.hub.refused["forged"]) == ([], len(forged))
    rig.air.hub.inbox.append(genuine)
    rig.hub.pump()
    assert rig.served == [b"move"]


def test_a_command_that_is_held_back_cannot_be_delivered_later():
    rig, held = Rig(), []
    caller = rig.call("left")
    send = rig.end.send
    rig.end.send = lambda address, datagram: held.append(datagram) if b"move" in datagram else send(address, datagram)
    caller.request(b"move")
    rig.run(SILENCE + 0.5)
    rig.air.hub.inbox.append(held[0])
    rig.hub.pump()
    assert (rig.served, rig.hub.refused) == ([], {"late": 1})


def test_heartbeats_keep_a_quiet_caller_and_replayed_ones_do_not():
    rig = Rig(loss=0.2)
    caller = rig.call()
    caller.request(b"hello")
    rig.run(3 * SILENCE)
    assert rig.session.ended is None
    rig.end.cut, last = True, rig.air.to_hub[-1]
    unanswered = caller.request(b"may I?")
    for _ in range(34):
        rig.air.hub.inbox.append(last)
        rig.run(0.1)
    assert "silent" in rig.session.ended
    with pytest.raises(SilenceError):
        unanswered.result(0)


def test_a_restarted_agent_takes_over_and_the_old_one_is_told():
    rig = Rig()
    old, other = rig.call("left"), rig.call("right")
    rig.run(0.2)
    new = rig.call("left")
    rig.run(0.02)
    replies = [caller.request(name) for caller, name in ((old, b"old"), (other, b"other"), (new, b"new"))]
    rig.run(0.2)
    assert rig.served == [b"other", b"new"]
    with pytest.raises(dm.LinkError, match="another agent has taken over left"):
        replies[0].result(0)


def test_a_wrong_arm_key_version_or_size_is_named():
    rig = Rig()
    stranger, keyless = rig.call("middle").request(b""), rig.call("left", Key.random()).request(b"")
    rig.run(5.1)
    with pytest.raises(dm.InputError, match="unknown arm 'middle'; the cell has left, right"):
        stranger.result(0)
    with pytest.raises(dm.LinkError, match="with the same key"):
        keyless.result(0)
    rig.air.hub.inbox.append(Datagram(Kind.HELLO, bytes(16), version=sealing.VERSION + 1).seal(KEY))
    rig.hub.pump()
    assert b"speaks version 2 of the protocol, not 3" in unseal(KEY, rig.air.to_callers[-1]).payload
    with pytest.raises(dm.InputError, match="the limit is"):
        rig.call().request(bytes(MAX_PAYLOAD + 1))
    assert unseal(KEY, Datagram(Kind.REQUEST, bytes(16), payload=bytes(2 * MAX_PAYLOAD)).seal(KEY)) is None


def test_the_window_admits_what_a_set_would():
    window, seen, draw = Window(), {0}, random.Random(0)
    for base in range(0, 20_000, 2):
        counter = max(0, base + draw.randint(-300, 300))
        assert window.admit(counter) == (counter not in seen)
        seen.add(counter)
    assert window.admit(2**64 - 1)
    assert not window.admit(30_000)


def test_a_key_is_made_once_for_its_owner_alone_and_serves_one_cell_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(dm.InputError, match="there is no key"):
        key_path(None, None)
    path = key_path("cells/lab.yaml", None)
    with serving_key(path) as key, pytest.raises(dm.InputError, match="already"), serving_key(path):
        pass
    assert [stat.S_IMODE(part.stat().st_mode) for part in (path, path.parent)] == [0o600, 0o700]
    assert list(path.parent.iterdir()) == [path] == [key_path(None, None)] == [key_path("lab", None)]
    with serving_key(path) as again, serving_key(key_path("tower", None)) as other:
        assert again == key != other
        assert key.label != other.label
    assert repr(key) == "Key()"
    with pytest.raises(dm.InputError, match="there are keys for lab, tower"):
        key_path(None, None)
    path.chmod(0o640)
    with pytest.raises(dm.InputError, match="chmod 600"):
        read_key(path)


def test_what_is_not_a_key_is_refused_and_never_quoted(tmp_path):
    path = tmp_path / "key"
    path.touch(0o600)
    for text, cause in (("", "not a key"), ("duomind-key 1 abcdef", "not a key"), ("duomind-key 2 abcdef", "version")):
        path.write_text(text)
        with pytest.raises(dm.InputError, match=cause) as refusal:
            read_key(path)
        assert "abcdef" not in str(refusal.value)
    os.mkfifo(pipe := tmp_path / "pipe", 0o600)
    for other in (pipe, tmp_path, tmp_path / "missing"):
        with pytest.raises(dm.InputError):
            read_key(other)

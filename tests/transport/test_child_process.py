"""Real child processes, which serve `support.child_service`."""

import os
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from queue import SimpleQueue

import numpy as np
import pytest

import duomind_core as dm
from duomind_core.learning.lerobot_process import LeRobotProcess
from duomind_core.transport.child_process import Child, ChildEndedError

SERVICE = "support.child_service:serve"


def test_calls_overlap_and_errors_and_the_end_are_raised_in_the_caller():
    with closing(Child(SERVICE, "the helper")) as child:
        held, image = child.submit("hang"), np.arange(3 << 20).astype(np.uint8)
        assert np.array_equal(child.call("echo", value=image), image)
        with pytest.raises(TimeoutError):
            held.result(0.01)
        with pytest.raises(dm.InputError, match=r"^no$"):
            child.call("refuse")
        with pytest.raises(dm.DuoMindError, match="cannot send"):
            child.call("unsendable")
        with pytest.raises(dm.InputError, match="cannot send"):
            child.call("echo", object())
        child.kill()
        for reply in (held, child.submit("echo", 1)):
            with pytest.raises(ChildEndedError, match="the helper has ended"):
                reply.result(60)
        assert child.close() == -signal.SIGKILL


def test_a_notice_waits_for_no_frozen_child_and_arrives_whole():
    heard = SimpleQueue()
    with closing(Child(SERVICE, "the helper", on_notice=heard.put)) as child:
        os.kill(child.process.pid, signal.SIGSTOP)
        child.notify("measure", bytes(8 << 20))
        assert not child.flush()
        os.kill(child.process.pid, signal.SIGCONT)
        assert child.flush(60)
        assert heard.get(timeout=60) == 8 << 20
        assert child.close(60) == 0


def test_a_busy_child_dies_when_its_parent_has_gone():
    heard = SimpleQueue()
    with closing(Child("support.child_service:serve_in_turn", "the helper", on_notice=heard.put)) as child:
        child.submit("hang_holding_the_gil")
        heard.get(timeout=60)
        assert child.close(60) == -signal.SIGIO


def test_lerobots_python_needs_only_lerobot_and_numpy(tmp_path):
    (tmp_path / "numpy").symlink_to(Path(np.__file__).parent)
    (python := tmp_path / "python").write_text(f"#!/bin/sh\nPYTHONPATH='{tmp_path}' exec '{sys.executable}' -S \"$@\"")
    python.chmod(0o755)
    assert subprocess.run([python, "-c", "import msgpack"], capture_output=True).returncode
    with pytest.raises(dm.InputError, match=r"cannot load LeRobot \(ModuleNotFoundError: No module named 'lerobot'"):
        LeRobotProcess("writer", str(python))

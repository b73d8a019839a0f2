"""Checks what libfranka asks of the machine that runs its 1 kHz loop."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from duomind_core.doctor.finding import Finding, lacking


def check_scheduling(*, real_arms: bool, sysfs: Path = Path("/sys")) -> Iterator[Finding]:
    if _read(sysfs / "kernel/realtime") == "1":  # the file that libfranka reads
        yield Finding("ok", "kernel", "real-time")
    else:
        yield Finding(lacking(real_arms), "kernel", "not real-time, as real arms need", "boot a PREEMPT_RT kernel")

    try:
        with ThreadPoolExecutor(1) as thread:  # so that the priority ends with it
            yield Finding("ok", "priority", f"may use SCHED_FIFO {thread.submit(_take_top_priority).result()}")
    except (OSError, AttributeError) as error:
        fix = "add `USER - rtprio 99` to /etc/security/limits.conf and log in again; in Docker, --ulimit rtprio=99"
        yield Finding(lacking(real_arms), "priority", f"may not use SCHED_FIFO, as real arms need: {error}", fix)

    governors = {_read(path) for path in sysfs.glob("devices/system/cpu/cpu[0-9]*/cpufreq/scaling_governor")}
    if slow := sorted(governors - {"performance", ""}):
        text = f"the governor is {' and '.join(slow)}, which wakes a 1 kHz loop late"
        yield Finding("note", "processor", text, "sudo cpupower frequency-set --governor performance")
    elif governors:
        yield Finding("ok", "processor", "the governor is performance")


def _take_top_priority() -> int:
    top = os.sched_get_priority_max(os.SCHED_FIFO)
    os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(top))
    return top


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(encoding="ascii").strip()
    return ""

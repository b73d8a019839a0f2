"""Asks each robot of a cell for its version and state."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from duomind_core.backends.franka.backend import check_cell
from duomind_core.backends.franka.preflight import inspect_robot
from duomind_core.cell.schema import CellSpec
from duomind_core.doctor.finding import Finding
from duomind_core.errors import InputError
from duomind_core.transport.network import Network


def check_fitness(spec: CellSpec, network: Network) -> Finding:
    try:
        check_cell(spec, network)
    except InputError as error:
        return Finding("problem", "cell", f"a run would refuse it: {error}")
    return Finding("ok", "cell", "its arms, addresses and speed, and the DDS domain, suit real FR3s")


def check_robots(spec: CellSpec) -> Iterator[Finding]:
    """Only addresses that the cell gives are contacted, each once."""
    tools = {arm.address: arm.tool for arm in reversed(spec.arms.values()) if arm.address}
    with ThreadPoolExecutor(len(spec.arms)) as threads:
        reports = {report.address: report for report in threads.map(inspect_robot, tools, tools.values())}
    owners: dict[str, str] = {}
    for name, arm in spec.arms.items():
        subject = f"robot {name}"
        if not arm.address:
            yield Finding("problem", subject, "has no address", f"set `arms.{name}.address` in the cell file")
        elif (owner := owners.setdefault(arm.address, name)) != name:
            yield Finding("problem", subject, f"has the address of {owner}", f"correct `arms.{name}.address`")
        elif (report := reports[arm.address]).problems:
            yield from (Finding("problem", subject, f"{arm.address}: {problem}") for problem in report.problems)
        elif report.errors:
            text = f"{arm.address} was stopped by a reflex: {', '.join(report.errors)}"
            yield Finding("note", subject, text, "guide the arm clear of what it hit")
        else:
            yield Finding("ok", subject, f"{arm.address} speaks the driver's protocol, and is {report.mode}")

"""Whatever a user reaches from `dm`, or by an import path in the docs, exists and is documented."""

import ast
import inspect
import re
import subprocess
import sys
from dataclasses import is_dataclass
from functools import cached_property
from pathlib import Path
from pkgutil import resolve_name

import pytest

import duomind_core as dm

ROOT = Path(__file__).parents[2]
PATH = re.compile(r"\b(?:duomind_core|dm)((?:\.\w+)+)(?: import ([\w, ]+))?")
# A summary says what the thing is, before when it fails or what it returns in a special case.
NO_SUMMARY = re.compile(r"(Raises|Args:|Returns:|None|It|Its|If|Without|Only)\b")


def documented_paths():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for module, names in PATH.findall(page.read_text()):
            yield from (f"duomind_core{module}.{name}".rstrip(".") for name in names.replace(" ", "").split(","))


def is_ours(thing):
    return (getattr(thing, "__module__", None) or "").startswith("duomind_core")


def public_things(thing):
    """The thing, and all that it offers."""
    if inspect.ismodule(thing):
        yield thing.__name__, thing
        for name, member in vars(thing).items():
            if not name.startswith("_") and getattr(member, "__module__", None) == thing.__name__:
                yield from public_things(member)
    elif inspect.isclass(thing) and is_ours(thing):
        yield f"{thing.__module__}.{thing.__name__}", thing
        for owner in filter(is_ours, thing.__mro__):
            for name, member in vars(owner).items():
                described = isinstance(member, property | cached_property) or inspect.isroutine(member)
                if described and not name.startswith(("_", "model_")) and not inspect.ismemberdescriptor(member):
                    yield f"{thing.__module__}.{thing.__name__}.{name}", getattr(thing, name)
    elif inspect.isroutine(thing) and is_ours(thing):
        yield f"{thing.__module__}.{thing.__qualname__}", thing


def arguments_and_text(thing):
    """What it takes, and what its author wrote: not the signatures that dataclasses and pybind11 put there."""
    if inspect.isclass(thing):
        text = vars(thing).get("__doc__") or ""
        text = "" if text.startswith(f"{thing.__name__}(") else inspect.cleandoc(text)
        constructor = thing.__init__
        if not is_ours(constructor) or is_dataclass(thing):  # whose fields are described where they stand
            return [], text
        arguments, more = arguments_and_text(constructor)
        return arguments, text and f"{text}\n{more}"
    text = inspect.getdoc(thing) or ""
    if inspect.isfunction(function := getattr(thing, "__func__", thing)):
        return list(inspect.signature(function).parameters), text
    signatures = re.findall(r"^(?:\d+\. )?\w+\((.*)\) -> .*$", text, re.MULTILINE)
    text = re.sub(r"^(?:(?:\d+\. )?\w+\(.*\).*|Overloaded function\.)$", "", text, flags=re.MULTILINE).strip()
    arguments = re.findall(r"(\w+): ", ", ".join(signatures))
    return arguments + re.findall(r"[(,] ?(\w+)", getattr(thing, "__text_signature__", None) or ""), text


def faults(thing):
    arguments, text = arguments_and_text(thing)
    if not text:
        yield "has no docstring"
    elif NO_SUMMARY.match(text):
        yield "does not begin with what it is"
    for name in arguments:
        # In backticks, or as an entry of the Args section, which several arguments may share.
        described = re.search(rf"`\**{name}`|^ +(\**\w+, )*\**{name}(, \**\w+)*:", text, re.MULTILINE)
        if name not in ("self", "cls") and not described:
            yield f"does not describe `{name}`"


def test_all_that_is_public_is_documented():
    paths = {*documented_paths(), *(f"duomind_core.{name}" for name in dm.__all__)}
    things = dict(found for path in paths for found in public_things(resolve_name(path)))
    assert len(things) > 200
    found = [f"{name} {fault}" for name, thing in sorted(things.items()) for fault in faults(thing)]
    assert not found, "\n".join(found)


def test_the_check_finds_each_kind_of_gap():
    def bare(): ...

    def headless():
        """Raises an error."""

    def partial(arm, width, speed):
        """Opens the fingers of `arm`, at some speed.

        Args:
            width: The opening [m].
        """

    assert [list(faults(function)) for function in (bare, headless, partial)] == [
        ["has no docstring"],
        ["does not begin with what it is"],
        ["does not describe `speed`"],
    ]


def test_importing_the_package_loads_none_of_its_parts():
    script = "import sys, duomind_core; print([name for name in sys.modules if name.startswith(('duomind', 'numpy'))])"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "['duomind_core']"


def test_the_ros2_back_end_can_be_imported_first():
    script = "import duomind_core.backends.ros2"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("part", ["backend", "orchestrator", "policy"])
def test_the_example_of_each_part_needs_only_the_short_names(part):
    nodes = list(ast.walk(ast.parse((ROOT / f"examples/own_{part}.py").read_text())))
    modules = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    modules |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    assert {name for name in modules if name.split(".")[0] not in {"numpy", *sys.stdlib_module_names}} == {
        "duomind_core"
    }

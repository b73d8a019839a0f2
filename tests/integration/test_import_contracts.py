"""The import contracts of pyproject.toml refuse what they are there to refuse."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
TYPE_ONLY = "\nfrom typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import duomind_core.{}\n"
IN_A_FUNCTION = "\ndef late():\n    import duomind_core.{}\n"


def test_circles_and_upward_imports_are_found_even_for_types_and_inside_functions(tmp_path):
    package = shutil.copytree(
        ROOT / "python/duomind_core", tmp_path / "duomind_core", ignore=lambda *_: ["__pycache__"]
    )
    for module, addition in {
        "evaluation/page.py": TYPE_ONLY.format("evaluation.evaluate"),
        "cell/joint.py": IN_A_FUNCTION.format("cell.robots.robot"),
        "execution/verdict.py": TYPE_ONLY.format("workcell.local"),
    }.items():
        with (package / module).open("a") as file:
            file.write(addition)
    # Without `site`, an editable install cannot put the real package ahead of the copy.
    script = "from importlinter.cli import lint_imports_command; lint_imports_command()"
    done = subprocess.run(
        [sys.executable, "-S", "-c", script, "--no-cache", "--config", ROOT / "pyproject.toml"],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]), "COLUMNS": "200"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1, done.stderr
    assert "duomind_core.execution is not allowed to import duomind_core.workcell" in done.stdout
    assert "No cycles are allowed in duomind_core.evaluation." in done.stdout
    assert "No cycles are allowed in duomind_core.cell." in done.stdout

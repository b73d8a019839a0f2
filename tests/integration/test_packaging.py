"""What the package declares, and what its README promises, against what it does."""

import ast
import re
import subprocess
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

ROOT = Path(__file__).parents[2]
DEVELOPMENT_EXTRAS = ("test", "bench", "lint")
README = (ROOT / "README.md").read_text(encoding="utf-8")


def normalized(requirement):
    return re.sub(r"[-_.]+", "-", re.match(r"[\w.-]+", requirement)[0]).lower()


def imported_packages(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.split(".")[0]


def test_every_import_is_a_declared_dependency():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [names for extra, names in project["optional-dependencies"].items() if extra not in DEVELOPMENT_EXTRAS]
    declared = {normalized(name) for names in [project["dependencies"], *extras] for name in names}
    elsewhere = ("run_cell.py", "lerobot_side.py")  # Isaac's and LeRobot's own Pythons run these
    ours = [path for path in ROOT.glob("python/**/*.py") if path.name not in elsewhere]
    imported = {name for path in ours for name in imported_packages(path)}
    # These wheels put their packages on the path from a folder of another name.
    providers = packages_distributions() | {"pinocchio": ["pin"], "coal": ["coal"]}
    foreign = imported - sys.stdlib_module_names - {"duomind_core"}
    assert "numpy" in foreign
    assert [name for name in foreign if declared.isdisjoint(map(normalized, providers.get(name, [name])))] == []


def test_the_readme_example_runs_outside_the_checkout(tmp_path):
    (example,) = re.findall(r"```python\n(.*?)```", README, re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", example], cwd=tmp_path, text=True)
    assert printed.split()[0] == "True"


def anchors(page):
    """As GitHub names headings."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.+)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_links_in_the_docs_lead_to_files_and_headings():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
    links = [
        (page.name, page.parent / (target or page.name), anchor)
        for page in pages
        for target, anchor in re.findall(r"\]\(([\w./-]*)#?([\w-]*)\)", page.read_text(encoding="utf-8"))
    ]
    assert any(anchor for _, _, anchor in links)
    assert [(page, path) for page, path, _ in links if not path.exists()] == []
    assert [(page, path.name, anchor) for page, path, anchor in links if anchor and anchor not in anchors(path)] == []


def test_the_readme_lists_every_page():
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in README] == []


def test_the_manual_names_every_extra():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    listed = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/install.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert {*listed, *DEVELOPMENT_EXTRAS} == {*project["optional-dependencies"], "ffmpeg"}


def test_the_manual_names_every_command():
    manual = (ROOT / "docs/cli.md").read_text(encoding="utf-8")
    commands = [path.stem.replace("_", "-") for path in ROOT.glob("python/duomind_core/cli/commands/[a-z]*")]
    assert "run" in commands
    assert [name for name in commands if not re.search(f"(`|## duomind ){name}[` ]", manual)] == []

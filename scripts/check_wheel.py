"""Builds a wheel as a user's pip would, installs it in a new environment, and runs the tower away from the checkout."""

import argparse
import json
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
VARIANTS = ["baseline", "avx2"] if platform.machine() == "x86_64" else ["baseline"]
SYSTEM_LIBRARY = re.compile(r"(libc|libm|libstdc\+\+|libgcc_s|libpthread|libdl|ld-linux[\w-]*)\.so[.\d]*")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", nargs="?", default=str(ROOT), help="a folder, an sdist, a wheel or a git+ URL")
    source = parser.parse_args().source
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        python = folder / "venv/bin/python"
        subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
        subprocess.run([python, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, source], check=True)
        (wheel,) = folder.glob("*.whl")
        (ROOT / "dist").mkdir(exist_ok=True)
        shutil.copy(wheel, ROOT / "dist")
        check_contents(wheel, folder / "unpacked")
        subprocess.run([python, "-m", "pip", "install", "--quiet", wheel], check=True)
        for variant in VARIANTS:
            run_tower(python, variant, folder / variant)
    print(f"dist/{wheel.name} works")


def check_contents(wheel: Path, unpacked: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    sources, package = ROOT / "python/duomind_core", unpacked / "duomind_core"
    wanted = {name for name in files_in(sources) if name.suffix not in (".so", ".pyc")}
    extensions = sorted(package.glob("_core/*.so"))
    packed = files_in(package) - {extension.relative_to(package) for extension in extensions}
    require(packed == wanted, f"the wheel and the sources differ in {sorted(map(str, packed ^ wanted))}")
    modules = {extension.name.split(".")[0] for extension in extensions}
    require(modules == {"_cpu", *(f"_{variant}" for variant in VARIANTS)}, f"the wheel's extensions are {modules}")
    for extension in extensions:
        dynamic = subprocess.check_output(["readelf", "--dynamic", extension], text=True)
        needed = re.findall(r"\((?:NEEDED|RPATH|RUNPATH)\).*\[(.*)\]", dynamic)
        require(all(map(SYSTEM_LIBRARY.fullmatch, needed)), f"{extension.name} needs {needed}")
        print(f"{extension.name} links {', '.join(needed) or 'nothing'}")


def run_tower(python: Path, variant: str, folder: Path) -> None:
    folder.mkdir()
    environment = {"DUOMIND_VARIANT": variant, "HOME": str(folder)}  # no display, no PYTHONPATH
    offline = without_network()
    print(f"\nThe {variant} build, {'with no network' if offline else 'online: unshare is not allowed'}", flush=True)
    command = [*offline, python.with_name("duomind"), "run", "tower", "--quiet"]
    subprocess.run(command, cwd=folder, env=environment, check=True)
    (summary,) = folder.glob("runs/*/summary.json")
    require(json.loads(summary.read_bytes())["success"], f"the {variant} build did not finish the tower")


def without_network() -> list[str]:
    """The start of a command that runs the rest in an empty network namespace, where that is allowed."""
    if unshare := shutil.which("unshare"):
        for prefix in ([unshare, "--net"], [unshare, "--net", "--map-root-user"]):
            if subprocess.run([*prefix, "true"], capture_output=True).returncode == 0:
                return prefix
    return []


def files_in(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def require(holds: bool, complaint: str) -> None:
    if not holds:
        sys.exit(complaint)


if __name__ == "__main__":
    main()

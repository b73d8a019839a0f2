"""Builds the FR3 driver, and installs it in this Python's environment, which must have duomind-core already."""

import argparse
import json
import platform
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build/franka-driver"
LIBFRANKA = "0.21.3"
PIP = (sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check")


def run(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def fetch_library():
    """Franka's own wheel has the library with all that it needs, but no headers."""
    folder = Path(sys.prefix, "lib", f"libfranka-{LIBFRANKA}")
    library = folder / "pylibfranka" / f"libfranka.so.{LIBFRANKA}"
    if not library.exists():
        run(*PIP, "--no-deps", "--only-binary=:all:", "--target", folder, f"pylibfranka=={LIBFRANKA}")
    return library


def fetch_headers():
    """From conda-forge's package of the same version. Given as a file, it brings no other packages with it."""
    folder = BUILD / f"libfranka-{LIBFRANKA}"
    if not (folder / "include").exists():
        if not shutil.which("micromamba"):
            sys.exit("libfranka's headers are fetched with micromamba: install that, or give --libfranka")
        found = run("micromamba", "search", "--json", "--channel", "conda-forge", f"libfranka={LIBFRANKA}")
        if not (packages := json.loads(found)["result"]["pkgs"]):
            sys.exit(f"conda-forge has no libfranka {LIBFRANKA} for {platform.machine()}: give --libfranka")
        run("micromamba", "create", "--quiet", "--yes", "--prefix", folder, packages[0]["url"])
    return folder / "include"


def build(libfranka):
    prefixes = [distribution("cmeel-eigen").locate_file("cmeel.prefix")]
    options = {"CMAKE_MAKE_PROGRAM": Path(sys.prefix, "bin/ninja"), "CMAKE_INSTALL_PREFIX": sys.prefix}
    if libfranka:
        prefixes.append(libfranka.resolve())
    else:
        options |= {"FRANKA_LIBRARY": fetch_library(), "FRANKA_INCLUDE_DIR": fetch_headers()}
    options["CMAKE_PREFIX_PATH"] = ";".join(map(str, prefixes))
    cmake = (sys.executable, "-m", "cmake")
    settings = (f"-D{name}={value}" for name, value in options.items())
    run(*cmake, "--fresh", "-G", "Ninja", "-S", ROOT / "cpp/franka_driver", "-B", BUILD, *settings)
    subprocess.run([*cmake, "--build", BUILD, "--target", "install"], check=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    about = f"where your own libfranka is installed, such as /usr (default: fetch {LIBFRANKA})"
    parser.add_argument("--libfranka", type=Path, metavar="PREFIX", help=about)
    libfranka = parser.parse_args().libfranka
    if not find_spec("duomind_core"):
        sys.exit(f"{sys.executable} has no duomind-core: install that first, and run this with the same Python")
    try:
        run(*PIP, "duomind-core[franka]", "cmake>=3.24", "ninja", "cmeel-eigen==3.4.1")
        build(libfranka)
    except subprocess.CalledProcessError as error:
        sys.exit(f"{error.stdout or ''}The FR3 driver is not installed: {' '.join(map(str, error.cmd))} failed")


if __name__ == "__main__":
    main()

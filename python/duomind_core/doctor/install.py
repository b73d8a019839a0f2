"""Checks the compiled core, the optional packages and the FR3 driver."""

from collections.abc import Collection, Iterator
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version

from duomind_core.doctor.finding import Finding, lacking
from duomind_core.errors import InputError

# By extra: what it is for, and its distributions with the modules that they bring.
EXTRAS = {
    "cameras": ("tags, camera calibration and OpenCV devices", {"opencv-python-headless": "cv2"}),
    "dask": ("evaluation on a cluster", {"distributed": "distributed"}),
    "dds": ("ROS 2 and real arms", {"cyclonedds": "cyclonedds.core"}),
    "models": ("language models", {"google-genai": "google.genai", "httpx2": "httpx2", "openai": "openai"}),
    "realsense": ("RealSense cameras", {"pyrealsense2": "pyrealsense2"}),
    "urdf": ("arms from a URDF", {"scipy": "scipy"}),
    "watch": ("the live page", {"viser": "viser"}),
}
_REBUILD = "pip install --force-reinstall --no-deps SOURCE, from the same source as before"


def check_build(*, real_arms: bool) -> Finding:
    try:
        variant, cpu = import_module("duomind_core._core").variant, import_module("duomind_core._core._cpu")
    except ImportError as error:
        return Finding("problem", "build", f"the core does not load: {error}", f"unset DUOMIND_VARIANT, or {_REBUILD}")
    if cpu.slowed_by:
        text = f"compiled {cpu.slowed_by}, so ticks take longer and may come late"
        return Finding(lacking(real_arms), "build", text, f"without CXXFLAGS or cmake.build-type, {_REBUILD}")
    if variant != cpu.best_variant:
        text = f"{variant} is in use, where this processor is best served by {cpu.best_variant}"
        return Finding("note", "build", text, "unset DUOMIND_VARIANT")
    return Finding("ok", "build", f"optimised, {variant}")


def check_extras(needed: Collection[str]) -> Iterator[Finding]:
    """Imports each, since a package that is installed may still fail to load its library."""
    for extra, (purpose, packages) in EXTRAS.items():
        subject = f"extra {extra}"
        try:
            for module in packages.values():
                import_module(module)
        except Exception as error:  # cyclonedds raises an error of its own when its library is missing
            text = f"needed for {purpose}: {error}"
            yield Finding(lacking(extra in needed), subject, text, f"pip install 'duomind-core[{extra}]'")
        else:
            yield Finding("ok", subject, ", ".join(map(_named_version, packages)))


def check_driver(*, needed: bool) -> Finding:
    """Starts the FR3 driver, which contacts no robot."""
    try:
        from duomind_core.backends.franka.driver import Driver

        Driver().close()
    except ImportError:
        return Finding("skipped", "FR3 driver", "needs the core")
    except InputError as error:
        return Finding(lacking(needed), "FR3 driver", *str(error).split(": ", 1))
    return Finding("ok", "FR3 driver", "it starts, and suits this package")


def _named_version(distribution: str) -> str:
    try:
        return f"{distribution} {version(distribution)}"
    except PackageNotFoundError:  # built from source, and put on the path by hand
        return distribution

"""The compiled core, in the build that suits this processor. `DUOMIND_VARIANT=baseline` forces the portable one."""

import os
from importlib import import_module

variant = os.environ.get("DUOMIND_VARIANT") or import_module("._cpu", __name__).best_variant
_extension = import_module(f"._{variant}", __name__)
globals().update({name: value for name, value in vars(_extension).items() if not name.startswith("_")})

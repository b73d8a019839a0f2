"""LeRobot in a process of its own, since it needs a newer Python than we do, and other versions of our libraries."""

import os
import sys
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import Any, Literal

from duomind_core.errors import DuoMindError, InputError
from duomind_core.learning import lerobot_side
from duomind_core.transport.child_process import Child, ChildEndedError

PYTHON_VARIABLE = "DUOMIND_LEROBOT_PYTHON"
_MAX_QUOTED = 400


class LeRobotError(DuoMindError):
    """LeRobot raised an error, or its process has ended."""


class LeRobotProcess:
    """Once it is made, LeRobot is loaded. The process keeps the descriptors in `holding` open, and so their locks."""

    def __init__(self, role: Literal["writer", "runner"], python: str | None, *, holding: Sequence[int] = ()) -> None:
        python = python or os.environ.get(PYTHON_VARIABLE) or sys.executable
        self._log = TemporaryFile()  # noqa: SIM115
        try:
            self._child = Child(
                f"{lerobot_side.__name__}:serve_{role}",
                "LeRobot's process",
                python=None if python == sys.executable else python,
                lend=("msgpack", "duomind_core"),  # On another version of Python, msgpack does without its extension.
                background=False,
                output=self._log,
                keep_open=holding,
            )
        except OSError as error:
            self._log.close()
            raise InputError(f"cannot start LeRobot's Python, {python}: {error.strerror}") from None
        try:
            self.call("import_lerobot")
        except BaseException as error:
            self.close()
            if isinstance(error, LeRobotError):
                raise InputError(
                    f"{python} cannot load LeRobot ({error}). With Python 3.12 or later: pip install "
                    "'duomind-core[learn]'. Or name a Python that has 'lerobot[dataset]', in --lerobot or "
                    f"{PYTHON_VARIABLE}"
                ) from None
            raise

    def call(self, method: str, /, **arguments: Any) -> Any:
        """A method of `lerobot_side`'s writer or runner. Raises LeRobotError."""
        try:
            return self._child.call(method, **arguments)
        except ChildEndedError as error:
            status = self._child.close()
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _MAX_QUOTED))
            last_line = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise LeRobotError(f"{error} with status {status}: {last_line}") from None
        except DuoMindError as error:
            raise LeRobotError(" ".join(str(error).split())[:_MAX_QUOTED]) from None

    @property
    def is_running(self) -> bool:
        return self._child.process.poll() is None

    def close(self) -> None:
        self._child.close(0)
        self._log.close()

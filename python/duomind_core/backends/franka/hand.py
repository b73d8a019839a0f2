"""A Franka Hand on a connection of our own."""

from concurrent.futures import Future, wait
from typing import Any

from duomind_core.backends.franka.preflight import CONNECT_SECONDS, FRANKY_ERRORS, franky
from duomind_core.backends.hand_driver import HandDriver
from duomind_core.backends.threads import in_thread
from duomind_core.errors import BackendError


class FrankaHand(HandDriver):
    def __init__(self, gripper: Any, address: str, *, force: float) -> None:
        super().__init__(gripper, force=force)
        self._address = address
        self._reading = False
        self._reader: Future[None] | None = None

    def start(self) -> None:
        """Reconnects after a fault, and leaves the fingers as they are until their goal changes. It waits."""
        failed = self.fault
        if self._reading and not failed:
            return
        self.recover()
        try:
            if failed:
                self.close()
                self._gripper = in_thread(lambda: franky.Gripper(self._address)).result(CONNECT_SECONDS)
            self.width = self._gripper.width
        except (*FRANKY_ERRORS, TimeoutError) as error:
            self.fault = f"its hand does not answer: {error}"
            raise BackendError(self.fault) from None
        self.fault = None
        self._reading = True
        self._reader = in_thread(self._read)

    def close(self) -> None:
        """What the fingers hold, they keep."""
        self._reading = False
        self.wait()
        if self._reader:
            wait([self._reader], CONNECT_SECONDS)
        self._gripper = None

    def _read(self) -> None:
        try:
            while self._reading:
                self.width = self._gripper.width
        except FRANKY_ERRORS as error:
            self.fault = f"its hand does not answer: {error}"

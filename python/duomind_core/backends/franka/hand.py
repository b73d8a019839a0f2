"""A Franka Hand, through a driver process of its own. Ending that process is the only way to end a call that hangs."""

from concurrent.futures import Future, wait

from duomind_core.backends.franka.driver import Driver, DriverError
from duomind_core.backends.hand_driver import HandDriver
from duomind_core.backends.threads import in_thread
from duomind_core.errors import BackendError


class Gripper:
    """libfranka's calls. Each waits for the hand, and may raise DriverError."""

    def __init__(self, address: str) -> None:
        self._address = address
        self.connect()

    def connect(self) -> None:
        self._driver = Driver()
        try:
            self._driver.call("hand_connect", self._address)
        except DriverError:
            self.close()
            raise

    def read(self) -> tuple[float, float]:
        """The width and the greatest width [m], as the hand next reports them."""
        width, max_width = map(float, self._driver.call("hand_read"))
        return width, max_width

    def move(self, width: float, speed: float) -> bool:
        return self._driver.call("hand_move", width, speed, timeout=None) == ["1"]

    def grasp(self, width: float, speed: float, force: float, inner: float, outer: float) -> bool:
        return self._driver.call("hand_grasp", width, speed, force, inner, outer, timeout=None) == ["1"]

    def close(self) -> None:
        self._driver.close()


class FrankaHand(HandDriver):
    def __init__(self, gripper: Gripper, *, force: float) -> None:
        super().__init__(gripper, force=force)
        self._connection = gripper
        self._reading = False
        self._reader: Future[None] | None = None

    def start(self) -> None:
        """Reconnects after a fault, and leaves the fingers as they are until their goal changes. It waits."""
        failed = self.fault
        if self._reading and not failed:
            return
        if self._reader and self._reader.done():
            self._connection.close()  # A hand that has fallen silent will not answer its open command.
        self.recover()
        try:
            if failed:
                self.close()
                self._connection.connect()
            self.width = self._connection.read()[0]
        except DriverError as error:
            self.fault = f"its hand does not answer: {error}"
            raise BackendError(self.fault) from None
        self.fault = None
        self._reading = True
        self._reader = in_thread(self._read)

    def close(self) -> None:
        """What the fingers hold, they keep."""
        self._reading = False
        self.wait()
        self._connection.close()
        if self._reader:
            wait([self._reader])

    def _read(self) -> None:
        try:
            while self._reading:
                self.width = self._connection.read()[0]
        except DriverError as error:
            if self._reading:
                self.fault = f"its hand does not answer: {error}"

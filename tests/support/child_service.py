"""What the tests of child processes call."""

from itertools import repeat
from threading import Event

from duomind_core.errors import InputError
from duomind_core.transport.child_process import Parent


class Service:
    def __init__(self, parent):
        self.parent = parent

    def echo(self, value):
        return value

    def measure(self, data):
        self.parent.notify(len(data))

    def refuse(self):
        raise InputError("no")

    def unsendable(self):
        return self

    def hang(self):
        Event().wait()

    def hang_holding_the_gil(self):
        with self.parent.dying_with_it():
            self.parent.notify("busy")
            any(repeat(False))


def serve(connection):
    parent = Parent(connection)
    parent.serve(Service(parent), concurrent=True)


def serve_in_turn(connection):
    parent = Parent(connection)
    parent.serve(Service(parent))

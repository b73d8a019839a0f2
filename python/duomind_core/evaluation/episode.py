"""One run of one cell, as a line of episodes.jsonl."""

import errno
import os
import re
import signal
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, StrictBool, StrictInt

from duomind_core.cell.cell import Cell
from duomind_core.errors import DuoMindError, InputError, InstructionError

_MAX_FAILURE, _MAX_CAUSE, _MAX_TRACEBACK = 2000, 160, 8000  # characters
_NUMBER = r"(?<![\w.])(?:0x[0-9a-f]+|[-+]?\d+(?:\.\d+)?(?:e[-+]?\d+)?)"

# These come from outside, as when memory runs out or a job is pre-empted.
OUTSIDE_SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGHUP)
WORKERS_DIED = "every Dask worker that took it died"
_HOST_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EMFILE, errno.ENFILE, errno.ENOMEM)
# Matched as text, which is all that is left of an error once it has crossed a thread, a process or a stored line.
_HOST_TROUBLE = (
    *map(os.strerror, _HOST_ERRNOS),
    *(f"was killed: {signal.strsignal(number)}" for number in OUTSIDE_SIGNALS),
    "MemoryError",
    "can't start new thread",
    WORKERS_DIED,
)


class Episode(BaseModel):
    """The outcome of one seed of one cell. What a crash has left unknown is None."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    version: Literal[1] = 1
    cell: str
    seed: StrictInt
    success: StrictBool | None
    failure: str | None = None
    cause: str | None = None  # the failure, less what sets it apart from others of its kind
    crashed: bool = False
    judge: Literal["measurement", "operator"] = "measurement"
    makespan_s: float | None = None
    guard_interventions: int | None = None
    guard_held_s: float | None = None
    contacts: list[tuple[str, str]] | None = None
    plans: int | None = None
    messages: int | None = None
    model_calls: int | None = None
    tokens: int | None = None
    cost: float | None = None
    wall_s: float | None = None
    record: str | None = None  # the run's folder, relative to the evaluation's
    traceback: str | None = None

    @classmethod
    def crash(cls, cell: str, seed: int, failure: str, **more: Any) -> Self:
        return cls(cell=cell, seed=seed, success=False, crashed=True, **_failing(failure), **more)

    @property
    def is_lost(self) -> bool:
        """Whether trouble with the host, such as a full disk, ended it. That is no result, so it has to run again."""
        return self.judge == "measurement" and any(text in (self.failure or "") for text in _HOST_TROUBLE)

    def judged(self, success: bool, reason: str = "") -> Self:
        """With an operator's verdict in place of the measured one."""
        failure = None if success else reason or self.failure or "the operator judged it a failure"
        update = {"success": success, "judge": "operator"} | _failing(failure)
        return self.model_copy(update=update | ({"cause": self.cause} if failure == self.failure else {}))


def play(cell: Cell, seed: int, options: Mapping[str, Any], out: Path | None) -> Episode:
    """Runs it in this process. Only bad input and an interruption are raised."""
    from duomind_core.workcell.run import run

    try:
        result = run(cell, seed=seed, out=out, report=False, **options)  # Most records are not kept.
    except InstructionError as error:  # The model is what is being evaluated.
        return Episode(cell=cell.name, seed=seed, success=False, **_failing(str(error), cell))
    except InputError as error:
        raise InputError(f"{cell.name}: {error}") from None
    except (Exception, SystemExit) as error:
        failure = str(error) if isinstance(error, DuoMindError) else f"{type(error).__name__}: {error}"
        frames = "".join(traceback.format_tb(error.__traceback__))
        return Episode.crash(cell.name, seed, failure, traceback=_text(frames[-_MAX_TRACEBACK:]))
    return Episode(
        cell=cell.name,
        seed=seed,
        success=result.success,
        **_failing(result.failure, cell),
        makespan_s=result.makespan_s,
        guard_interventions=result.guard_interventions,
        guard_held_s=result.guard_held_s,
        contacts=result.contacts,
        plans=result.plans,
        messages=result.teamwork.messages,
        model_calls=result.usage.calls,
        tokens=result.usage.tokens,
        cost=result.cost,
        wall_s=result.wall_s,
    )


def cause_of(failure: str, *, arms: Iterable[str] = (), objects: Iterable[str] = ()) -> str:
    """The failure's first line, with a word for each name or list of names, and N for each number."""
    kinds = dict.fromkeys(arms, "<arm>") | dict.fromkeys(objects, "<object>")
    cause = failure.partition("\n")[0]
    if kinds:
        names = "|".join(map(re.escape, sorted(kinds, key=len, reverse=True)))
        cause = re.sub(rf"(?<!\w)(?:{names})(?!\w)", lambda found: kinds[found[0]], cause)
    return re.sub(r"(<\w+>)(?:(?:, | and )\1)+", r"\1", re.sub(_NUMBER, "N", cause))[:_MAX_CAUSE]


def _failing(failure: str | None, cell: Cell | None = None) -> dict[str, Any]:
    if failure is None:
        return {"failure": None, "cause": None}
    failure = _text(failure[:_MAX_FAILURE])
    cause = cause_of(failure, arms=cell.arms, objects=cell.objects) if cell else cause_of(failure)
    return {"failure": failure, "cause": cause}


def _text(text: str) -> str:
    """An error's message may hold lone surrogates, which JSON in UTF-8 cannot."""
    return text.encode(errors="backslashreplace").decode()

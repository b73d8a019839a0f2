"""What a harness's own configuration says of the team."""

from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, field_validator

from duomind_core.agents.minds import Minds, Observe
from duomind_core.cell.document import read_document
from duomind_core.cell.loading import validate
from duomind_core.cell.section import Section
from duomind_core.cell.values import Flag, Positive, Text, Whole, listed, unwrap
from duomind_core.errors import CellError, InputError
from duomind_core.harnesses.protocol import SettingsSource

MAX_CHUNK = 200
_MINDS = Minds()


class HarnessSettings(Section):
    """docs/harnesses.md describes each key. Paths are relative to the working directory, as the harnesses' own are."""

    version: Annotated[Literal[1], BeforeValidator(unwrap)]
    cell: Any  # as for `Cell.load`
    policy: Any  # as for `run`
    profile: Any = None  # None is the harness's own
    execute: Whole | None = None
    model: Any = None
    model_url: Text | None = None
    instructions: tuple[Text, ...] = ()
    observe: Observe = "camera"
    messages: Flag = True
    interval: Positive = _MINDS.interval
    patience: Whole = _MINDS.patience
    task: Text | None = None  # in place of the harness's words, or the cell's
    chunk: Annotated[tuple[Whole, Whole], listed(2)] = (5, 20)  # the fewest and most waypoints, for RoboFactory
    out: Text | None = None

    @field_validator("chunk")
    @classmethod
    def _in_order(cls, chunk: tuple[int, int]) -> tuple[int, int]:
        if not 1 <= chunk[0] <= chunk[1] <= MAX_CHUNK:
            raise ValueError(f"expected the fewest and then the most waypoints, from 1 to {MAX_CHUNK}")
        return chunk

    def minds(self) -> Minds:
        """The harness's time stands still while a model thinks."""
        for_model: dict[str, Any] = {} if self.model is None else {"observe": self.observe, "latency": 0.0}
        return Minds(
            model=self.model,
            url=self.model_url,
            instructions=self.instructions,
            messages=self.messages,
            interval=self.interval,
            patience=self.patience,
            **for_model,
        )


def load_settings(source: SettingsSource) -> HarnessSettings:
    """From a mapping, or a YAML or JSON file."""
    try:
        if isinstance(source, str | PathLike):
            source = read_document(Path(source), required="`version`, `cell` and `policy`")
        return validate(HarnessSettings, source)
    except CellError as error:
        raise InputError(f"the harness settings: {error}") from None

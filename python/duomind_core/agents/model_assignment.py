"""Which model directs each arm. It loads none of the models' code."""

from typing import TYPE_CHECKING

from duomind_core.agents.minds import Minds
from duomind_core.cell.cell import Cell

if TYPE_CHECKING:
    from duomind_core.models import Model


def arm_models(cell: Cell, minds: Minds) -> dict[str, "str | Model"]:
    """For each arm that has one: the model given for that arm, else its cell file's, else the run's."""
    for arm in (*minds.arm_models, *minds.arm_urls):
        cell.index(arm)
    of_file = {arm: spec.agent.model for arm, spec in cell.spec.arms.items() if spec.agent and spec.agent.model}
    models = dict.fromkeys(cell.arms, minds.model) | of_file | dict(minds.arm_models)
    return {arm: model for arm, model in models.items() if model is not None and model != "rules"}

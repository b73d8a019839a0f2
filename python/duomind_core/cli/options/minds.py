"""The options that say how the arms think, which the commands share."""

import argparse
import re
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from duomind_core.errors import InputError

if TYPE_CHECKING:
    from duomind_core.agents.minds import Minds

MAX_PROMPT_BYTES = 64 * 1024

_FOR_ONE_ARM = re.compile(r"([^/=]+)=(.*)")  # an arm's name has no slash, and a URL has one before any `=`


def add_mind_arguments(parser: argparse.ArgumentParser, *, without: Collection[str] = ()) -> None:
    group = parser.add_argument_group("models")

    def option(flag: str, **settings: Any) -> None:
        if flag in without:
            parser.set_defaults(**{flag[2:].replace("-", "_"): settings.get("default")})
        else:
            group.add_argument(flag, **settings)

    many: dict[str, Any] = {"action": "append", "default": []}
    option("--model", **many, metavar="[ARM=]NAME", help="chooses each arm's steps, or one arm's")
    option("--model-url", **many, metavar="[ARM=]URL", help="its server, such as http://127.0.0.1:8000/v1")
    option("--strong-model", metavar="NAME", help="writes the schedule, and is asked when something goes wrong")
    option("--strong-model-url", metavar="URL", help="its server (default: --model-url)")
    option("--ask", choices=["always", "choices"], help="when --model is asked (default: choices with a strong model)")
    option("--observe", choices=["symbolic", "camera", "both"], help="what a model is shown (default: symbolic)")
    option("--system-prompt", metavar="FILE", help="replaces the orchestrator's system prompt")
    option("--admissible", **many, metavar="TEXT", help="an instruction that a policy knows; give each, in order")
    option("--no-messages", action="store_true", help="the agents tell each other nothing")
    option("--planning-interval", type=float, metavar="S", help="of a wait or a policy's instruction (default: 2)")
    option("--patience", type=int, metavar="N", help="decisions without progress before a step is forced (default: 5)")
    option("--model-latency", type=float, metavar="S", help="simulated time that a call takes (default: as measured)")
    option("--model-deadline", type=float, metavar="S", help="for one answer, retries included (default: 120)")
    option("--thinking-budget", type=int, metavar="N", help="in tokens (default: the model's own)")


def read_minds(arguments: argparse.Namespace) -> "Minds":
    from duomind_core.agents.minds import Minds

    (model, arm_models), (url, arm_urls) = _by_arm(arguments.model), _by_arm(arguments.model_url)
    given = {
        "strong_model": arguments.strong_model,
        "strong_url": arguments.strong_model_url,
        "ask": arguments.ask,
        "observe": arguments.observe,
        "system_prompt": arguments.system_prompt and _read_prompt(Path(arguments.system_prompt)),
        "interval": arguments.planning_interval,
        "patience": arguments.patience,
        "latency": arguments.model_latency,
        "deadline": arguments.model_deadline,
        "thinking_budget": arguments.thinking_budget,
    }
    return Minds(
        model=model,
        url=url,
        arm_models=arm_models,
        arm_urls=arm_urls,
        instructions=tuple(arguments.admissible),
        messages=not arguments.no_messages,
        **{key: value for key, value in given.items() if value is not None},
    )


def _by_arm(values: list[str]) -> tuple[str | None, dict[str, str]]:
    """The value for all arms, and those for one."""
    matches = {value: _FOR_ONE_ARM.fullmatch(value) for value in values}
    common = [value for value, match in matches.items() if not match]
    return common[-1] if common else None, {match[1]: match[2] for match in matches.values() if match}


def _read_prompt(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_PROMPT_BYTES + 1)
        if len(data) > MAX_PROMPT_BYTES:
            raise InputError(f"{path}: a system prompt may have up to {MAX_PROMPT_BYTES:,} bytes")
        return data.decode().strip()
    except (OSError, UnicodeDecodeError) as error:
        raise InputError(f"cannot read the system prompt {path}: {error}") from None


def add_price_argument(parser: argparse.ArgumentParser) -> None:
    about = "what a million tokens into and out of that model cost"
    parser.add_argument("--price", type=_price, action="append", default=[], metavar="NAME=IN,OUT", help=about)


def _price(text: str) -> tuple[str, tuple[float, float]]:
    name, _, rates = text.rpartition("=")
    try:
        tokens_in, tokens_out = map(float, rates.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=IN,OUT, such as small=0.3,2.5; got {text!r}") from None
    return name, (tokens_in, tokens_out)

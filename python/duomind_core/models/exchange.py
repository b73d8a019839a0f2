"""Gets a checked answer from a model, or a clear error, in bounded time."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NoReturn, TypeVar

from pydantic import ValidationError

from duomind_core.errors import InputError, ModelError
from duomind_core.models.protocol import DEFAULT_DEADLINE, THINKING_ROOM, Model, Reply, Request, check_deadline

T = TypeVar("T")

_FIRST_BACKOFF = 0.25  # s, doubled each time
_LONGEST_BACKOFF = 8.0
_WORTH_A_WAIT = ("rate_limit", "server", "unreachable", "malformed")
_FINAL = ("rejected", "deadline")
_MORE_THINKING = "; if the model thinks at length, give it a larger --thinking-budget"
_MAX_REASON = 400  # characters, so that a long wrong answer cannot swell the next prompt


@dataclass(frozen=True, slots=True)
class Exchange:
    """One call. `reply` is None if none arrived, and `error` is None if the reply was accepted."""

    attempt: int  # from 1
    request: Request
    reply: Reply | None
    error: ModelError | None
    seconds: float

    @property
    def turned_away(self) -> bool:
        """The server answered with an error status, for which nothing is billed."""
        return self.error is not None and self.error.kind in ("rate_limit", "server", "rejected")


def ask(
    model: Model,
    request: Request,
    parse: Callable[[str], T],
    *,
    attempts: int = 3,
    deadline: float = DEFAULT_DEADLINE,
    on_exchange: Callable[[Exchange], object] | None = None,
) -> T:
    """Puts `request` to `model` until a reply is acceptable, and returns what `parse` makes of that.

    Args:
        parse: Checks the text, since servers may ignore the schema, and raises with a reason that the model can act on.
            It sees only replies that finished and, if the request has a schema, are strict JSON.
        attempts: How many may fail. A rate limit or an overload uses up time, and none of these.
        deadline: For all attempts together [s].
        on_exchange: Is told of each call.

    Raises:
        ModelError: No acceptable reply came.
    """
    if attempts < 1:
        raise InputError(f"attempts must be 1 or more, got {attempts}")
    check_deadline(deadline)
    end = time.monotonic() + deadline
    current, attempt, failures, backoff = request, 0, 0, _FIRST_BACKOFF
    report = on_exchange or (lambda _: None)
    while True:
        attempt, reply, started = attempt + 1, None, time.monotonic()
        sent = replace(current, deadline=max(1e-3, min(end - started, request.deadline or deadline)))
        try:
            reply = model.complete(sent)
            if time.monotonic() > end:
                raise ModelError("deadline", f"the reply came after the deadline of {deadline:g} s")
            answer = _accept(sent, reply, parse)
        except ModelError as failure:
            error = failure
        else:
            report(Exchange(attempt, sent, reply, None, time.monotonic() - started))
            return answer
        report(Exchange(attempt, sent, reply, error, time.monotonic() - started))

        is_busy = error.kind == "rate_limit" or (error.kind == "server" and error.retry_after is not None)
        failures += not is_busy
        wait = max(backoff, error.retry_after or 0.0) if error.kind in _WORTH_A_WAIT else 0.0
        is_final = error.kind in _FINAL or failures >= attempts
        if is_final or time.monotonic() + wait >= end:
            tried = f"{attempt} attempts" if attempt > 1 else "1 attempt"
            late = "" if is_final else f", and no time for another in {deadline:g} s"
            advice = _MORE_THINKING if reply and reply.finish == "length" else ""
            raise ModelError(error.kind, f"no usable answer from the model after {tried}{late}: {error}{advice}")
        if wait:
            time.sleep(wait)
            backoff = min(2 * backoff, _LONGEST_BACKOFF)
        else:
            # Only the last reason is stated, so the prompt does not grow from one attempt to the next.
            text = f"{request.text}\n\nYour last reply was not accepted: {error}. Answer again."
            room = current.max_tokens
            if error.kind == "truncated":
                # A reply that was cut off before its first word went on thinking, whatever the budget said.
                room = max(room, 2 * request.max_tokens + (0 if reply and reply.text else THINKING_ROOM))
            current = replace(request, text=text, max_tokens=room)


def _accept(request: Request, reply: Reply, parse: Callable[[str], T]) -> T:
    if reply.finish == "length":
        raise ModelError("truncated", "the reply was cut off at the token limit")
    if reply.finish == "refusal":
        raise ModelError("refused", _brief(f"the model refused: {reply.text or 'no reason given'}"))
    if reply.finish != "stop":
        raise ModelError("truncated", _brief(f"the reply did not finish (finish reason: {reply.finish})"))
    if not reply.text or reply.text.isspace():
        raise ModelError("empty", "the reply was empty")
    if request.schema is not None:
        try:
            json.loads(reply.text, parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            raise ModelError("not_json", f"the reply must be JSON alone, with no prose or fence ({error})") from None
    try:
        return parse(reply.text)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc'])) or 'the reply'}: {fault['msg']}" for fault in error.errors())
        raise ModelError("invalid", _brief("; ".join(faults))) from None
    except Exception as error:  # JSON of the wrong shape can break a parser in any way
        reason = f"the key {error} is missing" if isinstance(error, KeyError) else str(error) or repr(error)
        raise ModelError("invalid", _brief(reason)) from error


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a number")


def _brief(reason: str) -> str:
    return " ".join(reason[:_MAX_REASON].split()).rstrip(".")

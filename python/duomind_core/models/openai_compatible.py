"""Chat completions, as vLLM, llama.cpp, Ollama and OpenAI serve them."""

import re
from base64 import b64encode
from dataclasses import replace
from typing import Any

from openai import AsyncOpenAI
from openai.types.chat import ChatCompletion

from duomind_core.models.endpoint import PLACEHOLDER_KEY, Endpoint
from duomind_core.models.protocol import THINKING_ROOM, Reply, Request
from duomind_core.models.strict_schema import StrictSchema
from duomind_core.transport.images import encode_image

_OPENAI_HOST = "api.openai.com"
_LOW_BUDGET, _MEDIUM_BUDGET = 1024, 8192  # the most tokens that each of OpenAI's efforts stands for
# How a server's refusal names a parameter, where that is not by its name alone.
_TOO_LONG = "max_(completion_)?tokens|maximum context length"
_COMPLAINTS = {"max_tokens": _TOO_LONG, "max_completion_tokens": _TOO_LONG, "reasoning_effort": "reasoning.effort"}

# For each parameter, the values to try in turn. None leaves it out.
_Choices = dict[str, list[Any]]


class OpenAICompatibleModel:
    """`url` is the API's root, which as a rule ends in /v1."""

    def __init__(self, name: str, url: str, *, deadline: float, key_variable: str | None) -> None:
        self.name = name
        self._endpoint = endpoint = Endpoint(
            url, deadline=deadline, key_variable=key_variable, key_header="authorization", key_prefix="Bearer "
        )
        client = AsyncOpenAI(
            base_url=endpoint.url, api_key=PLACEHOLDER_KEY, max_retries=0, timeout=None, http_client=endpoint.http
        )
        self._completions = client.chat.completions
        self._refused: set[tuple[str, str]] = set()  # parameters and values that this model has done without

    def complete(self, request: Request) -> Reply:
        is_openai = self._endpoint.host == _OPENAI_HOST
        choices = _openai_limits(request) if is_openai else _local_limits(request)
        choices |= {"temperature": [request.temperature], "seed": [request.seed]}
        strict = None
        if request.schema is not None:
            formats: list[dict[str, Any]] = [{"schema": dict(request.schema)}]
            if is_openai:
                strict = StrictSchema(request.schema)
                formats.insert(0, {"schema": strict.schema, "strict": True})
            choices["response_format"] = [
                {"type": "json_schema", "json_schema": {"name": "answer", **one}} for one in formats
            ]
        messages = _messages(request)

        async def send() -> Reply:
            reply = _reply(await self._negotiate(messages, choices))
            return replace(reply, text=strict.restore(reply.text)) if strict and reply.text else reply

        return self._endpoint.call(send, request)

    def __repr__(self) -> str:
        return f"OpenAICompatibleModel({self.name!r}, {self._endpoint.url!r})"

    async def _negotiate(self, messages: list[Any], choices: _Choices) -> ChatCompletion:
        """What a model takes cannot be asked or told from its name. A refused value gives way to the next."""
        refused = set(self._refused)
        while True:
            left = {key: [one for one in choices[key] if (key, repr(one)) not in refused] for key in choices}
            body = {key: values[0] for key, values in left.items() if values[0] is not None}
            try:
                completion = await self._completions.create(model=self.name, messages=messages, extra_body=body)
            except Exception as failure:
                error = self._endpoint.explain(failure)
                named = [key for key in body if left[key][1:] and re.search(_COMPLAINTS.get(key, key), error.cause)]
                if error.kind != "rejected" or not named:
                    raise
                refused.add((named[0], repr(body[named[0]])))
            else:
                self._refused |= refused
                return completion


def _openai_limits(request: Request) -> _Choices:
    """OpenAI takes an effort and no budget, so there is always room to think. Models differ in their efforts."""
    budget = request.thinking_budget
    if budget is None:
        efforts = []
    elif budget == 0:
        efforts = ["none", "minimal", "low"]
    else:
        efforts = ["low" if budget <= _LOW_BUDGET else "medium" if budget <= _MEDIUM_BUDGET else "high"]
    total = request.max_tokens + max(budget or 0, THINKING_ROOM)
    return {"max_completion_tokens": [total, None], "reasoning_effort": [*efforts, None]}


def _local_limits(request: Request) -> _Choices:
    """Each server has its own words for thinking, and passes over the others' words."""
    budget = request.thinking_budget
    # vLLM refuses a limit that its context cannot hold. Without one, it allows what the context has left.
    choices: _Choices = {"max_tokens": [request.max_tokens + (THINKING_ROOM if budget is None else budget), None]}
    if budget is not None:
        choices["chat_template_kwargs"] = [{"enable_thinking": budget > 0}]  # vLLM and llama.cpp
    if budget:
        choices["thinking_budget_tokens"] = [budget]  # llama.cpp
        choices["thinking_token_budget"] = [budget, None]  # vLLM, if it was started with a reasoning parser
    elif budget == 0:
        choices["reasoning_effort"] = ["none", None]  # Ollama
    return choices


def _messages(request: Request) -> list[Any]:
    urls = [f"data:image/png;base64,{b64encode(encode_image(image)).decode()}" for image in request.images]
    parts = [
        *({"type": "image_url", "image_url": {"url": url}} for url in urls),
        {"type": "text", "text": request.text},
    ]
    system = [{"role": "system", "content": request.system}] if request.system else []
    return [*system, {"role": "user", "content": parts if urls else request.text}]


def _reply(completion: ChatCompletion) -> Reply:
    choice, usage = completion.choices[0], completion.usage
    refusal = choice.message.refusal
    finish = "refusal" if refusal or choice.finish_reason == "content_filter" else str(choice.finish_reason)
    text = refusal or choice.message.content
    if usage is None:
        return Reply(text, finish=finish)
    thinking = usage.completion_tokens_details.reasoning_tokens if usage.completion_tokens_details else None
    answer = usage.completion_tokens
    if thinking and answer and answer >= thinking:  # this protocol counts thinking within the completion
        answer -= thinking
    return Reply(text, usage.prompt_tokens, answer, thinking, finish=finish)

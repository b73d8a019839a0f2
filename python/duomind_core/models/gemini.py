"""Gemini's generateContent."""

from google.genai import Client, types

from duomind_core.models.endpoint import PLACEHOLDER_KEY, Endpoint
from duomind_core.models.protocol import THINKING_ROOM, Reply, Request
from duomind_core.transport.images import encode_image

_GOOGLE = "https://generativelanguage.googleapis.com"
_FINISHES = {"STOP": "stop", "MAX_TOKENS": "length"} | dict.fromkeys(
    ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "IMAGE_SAFETY"), "refusal"
)


class GeminiModel:
    """`url` is the server's root, without the API's version."""

    def __init__(self, name: str, url: str | None, *, deadline: float, key_variable: str | None) -> None:
        self.name = name
        self._endpoint = endpoint = Endpoint(
            _GOOGLE if url is None else url, deadline=deadline, key_variable=key_variable, key_header="x-goog-api-key"
        )
        options = types.HttpOptions(
            base_url=endpoint.url, httpx_async_client=endpoint.http, retry_options=types.HttpRetryOptions(attempts=1)
        )
        self._client = Client(vertexai=False, api_key=PLACEHOLDER_KEY, http_options=options)

    def complete(self, request: Request) -> Reply:
        budget = request.thinking_budget
        config = types.GenerateContentConfig(
            system_instruction=request.system or None,
            max_output_tokens=request.max_tokens + (THINKING_ROOM if budget is None else budget),
            thinking_config=None if budget is None else types.ThinkingConfig(thinking_budget=budget),
            temperature=request.temperature,
            seed=request.seed,
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
        )
        if request.schema is not None:
            config.response_mime_type, config.response_json_schema = "application/json", dict(request.schema)
        images = [types.Part.from_bytes(data=encode_image(image), mime_type="image/png") for image in request.images]
        content = types.Content(role="user", parts=[*images, types.Part(text=request.text)])

        async def send() -> Reply:
            return _reply(
                await self._client.aio.models.generate_content(model=self.name, contents=content, config=config)
            )

        return self._endpoint.call(send, request)

    def __repr__(self) -> str:
        return f"GeminiModel({self.name!r}, {self._endpoint.url!r})"


def _reply(response: types.GenerateContentResponse) -> Reply:
    usage = response.usage_metadata or types.GenerateContentResponseUsageMetadata()
    counts = (usage.prompt_token_count, usage.candidates_token_count, usage.thoughts_token_count)
    if response.prompt_feedback and response.prompt_feedback.block_reason:
        return Reply(
            f"the prompt was blocked ({response.prompt_feedback.block_reason.value})", *counts, finish="refusal"
        )
    if not response.candidates:
        return Reply(None, *counts)
    reason = response.candidates[0].finish_reason
    word = reason.value if reason else "none"
    return Reply(response.text, *counts, finish=_FINISHES.get(word, word))

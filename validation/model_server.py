"""A scripted model server on loopback, which speaks OpenAI's chat completions and Gemini's generateContent.

    with ModelServer(lambda call: {"instruction": call.schema["properties"]["instruction"]["enum"][0]}) as server:
        model = make_model("any-name", server.url)  # or "gemini-any"
        ...
        assert server.tokens < 9500

The script maps a `Call` to a str (the text), a dict or list (sent as JSON), None (null content), or one of
`Say`, `Refuse`, `Status`, `Hang`, `Trickle`, `Endless` and `Drop`. It runs on the connection's own thread.
"""

import json
import re
import select
from base64 import urlsafe_b64decode
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from itertools import chain, repeat
from threading import Event, Thread

import numpy as np
from PIL import Image

TOKENS_PER_IMAGE = 66
_TOKENS_PER_MESSAGE = 5
_TOKEN = re.compile(r" ?[A-Za-z]{1,9}|\d| ?[^\sA-Za-z\d]{1,2}|\s")


def count_tokens(text):
    """A stand-in that splits as SmolLM2's tokenizer tends to: a word, a single digit, or two marks."""
    return len(_TOKEN.findall(text or ""))


@dataclass
class Call:
    """One request as the server understood it, and the counts that it sent back."""

    api: str
    model: str
    system: str
    text: str
    images: list
    schema: dict | None
    thinking_budget: int | None
    max_tokens: int | None
    body: dict
    path: str = ""
    headers: dict = field(default_factory=dict)
    tokens_in: int = 0
    tokens_out: int = 0
    tokens_thinking: int = 0
    hung_up: Event = field(default_factory=Event)  # set when the client closes on a reply that never ends


@dataclass
class Say:
    text: str | dict | list | None
    finish: str = "stop"  # or "length"
    thinking: int = 0  # tokens
    usage: bool = True
    delay: float = 0.0


@dataclass
class Refuse:
    reason: str = "I cannot help with that."


@dataclass
class Status:
    code: int
    body: str = '{"error": {"message": "scripted failure"}}'
    headers: dict = field(default_factory=dict)


class Hang:
    """Sends nothing."""


class Drop:
    """Closes the connection without a reply."""


class Trickle:
    """Sends a byte now and then, for ever: of the body, or of a header."""

    def __init__(self, *, in_headers=False):
        self.in_headers = in_headers


class Endless:
    """Sends spaces as fast as they are read, for ever."""


def in_turn(*replies):
    """A script that gives these replies in order, and then the last one again."""
    remaining = chain(replies, repeat(replies[-1]))
    return lambda _: next(remaining)


class ModelServer(ThreadingHTTPServer):
    daemon_threads = False  # so that closing waits for them
    request_queue_size = 64

    def __init__(self, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = script
        self.calls = []
        self.closing = Event()
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self._failures = []
        Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def tokens(self):
        return sum(call.tokens_in + call.tokens_out + call.tokens_thinking for call in self.calls)

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        if self._failures:
            raise self._failures[0]


class _Handler(BaseHTTPRequestHandler):
    timeout = 5

    def do_POST(self):
        try:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        except (OSError, ValueError):  # the client gave up while it was sending
            return
        if match := re.search(r"/v1\w*/models/(.+):generateContent$", self.path):
            call = _gemini_call(match[1], body)
        elif self.path == "/v1/chat/completions":
            call = _openai_call(body)
        else:
            self._send(Status(404, "no such path"))
            return
        call.path, call.headers = self.path, {name.lower(): value for name, value in self.headers.items()}
        self.server.calls.append(call)
        try:
            action = self.server.script(call)
        except Exception as error:  # a failed assertion in a script must fail its test
            self.server._failures.append(error)
            action = Status(500)
        try:
            self._act(call, action() if isinstance(action, type) else action)
        except OSError:
            call.hung_up.set()

    def log_message(self, *_):
        pass

    def _act(self, call, action):
        head = b"HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n"
        match action:
            case Status():
                self._send(action)
            case Drop():
                pass
            case Hang():
                self._go_on(call, b"", b"", 0.01)
            case Trickle():
                self._go_on(call, head + (b"X-Slow: " if action.in_headers else b'\r\n{"id": "'), b"a", 0.01)
            case Endless():
                self._go_on(call, head + b'\r\n{"id":', b" " * 65536, 0)
            case Refuse():
                self._say(call, Say(action.reason, "refusal"))
            case _:
                self._say(call, action if isinstance(action, Say) else Say(action))

    def _go_on(self, call, first, piece, pause):
        self.wfile.write(first)
        while not self.server.closing.is_set():
            if select.select([self.connection], [], [], pause)[0] and not self.connection.recv(1):
                call.hung_up.set()
                return
            self.wfile.write(piece)

    def _say(self, call, say):
        self.server.closing.wait(say.delay)
        text = json.dumps(say.text) if isinstance(say.text, dict | list) else say.text
        messages = [message for message in (call.system, call.text) if message]
        call.tokens_in = sum(map(count_tokens, messages)) + _TOKENS_PER_MESSAGE * len(messages) + 4
        call.tokens_in += TOKENS_PER_IMAGE * len(call.images)
        call.tokens_out, call.tokens_thinking = count_tokens(text) + 1, say.thinking
        reply, usage = (_gemini_reply if call.api == "gemini" else _openai_reply)(call, text, say.finish)
        self._send(Status(200, json.dumps(reply | usage if say.usage else reply)))

    def _send(self, status):
        body = status.body.encode()
        self.send_response(status.code)
        for name, value in ({"Content-Type": "application/json", "Content-Length": len(body)} | status.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _image(encoded):
    return np.asarray(Image.open(BytesIO(urlsafe_b64decode(encoded))))


def _openai_call(body):
    by_role = {message["role"]: message["content"] for message in body["messages"]}
    parts = by_role["user"] if isinstance(by_role["user"], list) else [{"type": "text", "text": by_role["user"]}]
    return Call(
        api="openai",
        model=body["model"],
        system=by_role.get("system", ""),
        text="".join(part["text"] for part in parts if part["type"] == "text"),
        images=[_image(part["image_url"]["url"].split(",")[1]) for part in parts if part["type"] == "image_url"],
        schema=body.get("response_format", {}).get("json_schema", {}).get("schema"),
        thinking_budget=0 if body.get("reasoning_effort") == "none" else body.get("thinking_budget_tokens"),
        max_tokens=body.get("max_tokens", body.get("max_completion_tokens")),
        body=body,
    )


def _gemini_call(model, body):
    config, parts = body.get("generationConfig", {}), body["contents"][-1]["parts"]
    thinking = config.get("thinkingConfig", {})
    return Call(
        api="gemini",
        model=model,
        system="".join(part["text"] for part in body.get("systemInstruction", {}).get("parts", [])),
        text="".join(part.get("text", "") for part in parts),
        images=[_image(part["inlineData"]["data"]) for part in parts if "inlineData" in part],
        schema=config.get("responseJsonSchema"),
        thinking_budget=thinking.get("thinkingBudget", thinking.get("thinking_budget")),  # protobuf's JSON takes both
        max_tokens=config.get("maxOutputTokens"),
        body=body,
    )


def _openai_reply(call, text, finish):
    message = {"role": "assistant", "content": text}
    if finish == "refusal":
        message, finish = {"role": "assistant", "content": None, "refusal": text}, "stop"
    completion = call.tokens_out + call.tokens_thinking
    usage = {
        "prompt_tokens": call.tokens_in,
        "completion_tokens": completion,
        "total_tokens": call.tokens_in + completion,
    }
    if call.tokens_thinking:
        usage["completion_tokens_details"] = {"reasoning_tokens": call.tokens_thinking}
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {"id": "0", "object": "chat.completion", "created": 0, "model": call.model, "choices": [choice]}, {
        "usage": usage
    }


def _gemini_reply(call, text, finish):
    candidate = {"finishReason": {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "SAFETY"}.get(finish, finish)}
    if text is not None and finish != "refusal":
        candidate["content"] = {"role": "model", "parts": [{"text": text}]}
    usage = {"promptTokenCount": call.tokens_in, "candidatesTokenCount": call.tokens_out}
    if call.tokens_thinking:
        usage["thoughtsTokenCount"] = call.tokens_thinking
    return {"candidates": [candidate]}, {"usageMetadata": usage | {"totalTokenCount": sum(usage.values())}}

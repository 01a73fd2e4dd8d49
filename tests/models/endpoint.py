"""A scripted model server on loopback, which speaks OpenAI's chat completions and Anthropic's messages."""

import inspect
import json
import re
from dataclasses import dataclass, field

from aiohttp import web

PROMPT_TOKENS, REPLY_TOKENS = 10, 5
TOKENS = PROMPT_TOKENS + REPLY_TOKENS


@dataclass
class Calls:
    """A reply that calls tools, each a name and its arguments. OpenAI's format only."""

    tools: list[tuple[str, dict]]


@dataclass
class Refusal:
    status: int
    type: str = "error"
    headers: dict = field(default_factory=dict)
    in_stream: bool = False


def last_text(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


class Endpoint:
    """`script` gets each request's body, and returns text, `Calls` or a `Refusal`."""

    def __init__(self, script=lambda body: f"re: {last_text(body)}"):
        self.script = script
        self.requests = []

    async def __aenter__(self):
        app = web.Application()
        app.add_routes([web.post("/v1/chat/completions", self._serve), web.post("/v1/messages", self._serve)])
        self._runner = web.AppRunner(app, shutdown_timeout=0.1, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    def env(self):
        keys = {"OPENAI_API_KEY": "test", "ANTHROPIC_API_KEY": "test"}
        return {"OPENAI_BASE_URL": f"{self.url}/v1", "ANTHROPIC_BASE_URL": self.url, **keys}

    def prompts(self):
        return list(map(last_text, self.requests))

    async def _serve(self, request):
        self.requests.append(body := await request.json())
        number, reply = len(self.requests), self.script(body)
        reply = await reply if inspect.isawaitable(reply) else reply
        anthropic = request.path == "/v1/messages"
        if isinstance(reply, Refusal):
            error = {"type": "error", "error": {"type": reply.type, "code": reply.type, "message": "Refused."}}
            if not reply.in_stream:
                return web.json_response(error, status=reply.status, headers=reply.headers)
            whole, events = None, [error]
        else:
            whole, events = (_message if anthropic else _completion)(reply, body["model"], number)
        if not body.get("stream"):
            return web.json_response(whole)
        lines = [f"event: {event.get('type')}\n" * anthropic + f"data: {json.dumps(event)}\n\n" for event in events]
        return web.Response(
            text="".join(lines) + "data: [DONE]\n\n" * (not anthropic), content_type="text/event-stream"
        )


def _words(text):
    return re.findall(r"\s*\S+", text)


def _completion(reply, model, number):
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": model}
    usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": REPLY_TOKENS, "total_tokens": TOKENS}
    if isinstance(reply, Calls):
        calls = [
            {"id": f"call_{number}_{n}", "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
            for n, (name, given) in enumerate(reply.tools)
        ]
        message, finish = {"content": None, "tool_calls": calls}, "tool_calls"
        deltas = [{"tool_calls": [{"index": n, **call}]} for n, call in enumerate(calls)]
    else:
        message, finish, deltas = {"content": reply}, "stop", [{"content": word} for word in _words(reply)]
    choice = {"index": 0, "finish_reason": finish}
    choices = [[{"index": 0, "finish_reason": None, "delta": {"role": "assistant", **delta}}] for delta in deltas]
    parts = [*({"choices": each} for each in (*choices, [{**choice, "delta": {}}])), {"choices": [], "usage": usage}]
    whole = {"choices": [{**choice, "message": {"role": "assistant", **message}}], "usage": usage}
    events = [{**head, "object": "chat.completion.chunk", **part} for part in parts]
    return {**head, "object": "chat.completion", **whole}, events


def _message(text, model, number):
    usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": REPLY_TOKENS}
    head = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "usage": usage}
    deltas = [{"type": "text_delta", "text": word} for word in _words(text)]
    return {**head, "content": [{"type": "text", "text": text}], "stop_reason": "end_turn"}, [
        {"type": "message_start", "message": {**head, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": REPLY_TOKENS}},
        {"type": "message_stop"},
    ]

"""Pydantic AI agents as Wayline agents: recorded, streamed and counted, with approvals as questions."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any, Unpack

from pydantic import BaseModel, ConfigDict, TypeAdapter

from wayline.agents.agent import Agent
from wayline.agents.app import AgentOptions, App
from wayline.agents.context import Context
from wayline.agents.contract import Relayed
from wayline.agents.outcomes import ask, gather
from wayline.core.errors import Invalid, WaylineError
from wayline.core.values import encode

try:
    from pydantic_ai import DeferredToolRequests, DeferredToolResults, RunContext, ToolDefinition
    from pydantic_ai import messages as ai
    from pydantic_ai.agent import AbstractAgent
    from pydantic_ai.capabilities import AbstractCapability
    from pydantic_ai.exceptions import UserError
    from pydantic_ai.models import Model, ModelRequestParameters, infer_model
    from pydantic_ai.models.wrapper import WrapperModel
    from pydantic_ai.settings import ModelSettings
except ImportError:
    raise WaylineError('This needs Pydantic AI. In Wayline\'s folder, run `pip install ".[pydantic-ai]"`.') from None

_MESSAGES = ai.ModelMessagesTypeAdapter
_TOOL_RESULTS = TypeAdapter(list[ai.ToolReturn], config=ConfigDict(ser_json_bytes="base64", val_json_bytes="base64"))


def chosen_model() -> Model:
    """The model that WAYLINE_MODEL names, checked now so that no task fails for a name or a key that is missing."""
    examples = "anthropic:claude-haiku-4-5, openai:gpt-4o-mini, or openai-chat:NAME on your own OPENAI_BASE_URL"
    if not (name := os.environ.get("WAYLINE_MODEL", "").strip()):
        raise WaylineError(f"No model is chosen. Set WAYLINE_MODEL to one such as {examples}.")
    try:
        return infer_model(name)
    except (UserError, ValueError, ImportError) as error:
        cause = str(error).splitlines()[0].rstrip(".")
        raise WaylineError(f"The model {name!r} cannot be used: {cause}. Mend that, or name {examples}.") from None


@dataclass
class Recorded(AbstractCapability[Any]):
    """For `agent.run(..., capabilities=[Recorded(ctx)])` inside a step.

    Each model request and tool call goes through `ctx.once`, text goes to `ctx.emit`, and usage to `ctx.spend`.
    """

    step: Context
    stream: bool = True
    agent_name: str | None = None

    async def for_run(self, ctx: RunContext[Any]) -> "Recorded":
        return replace(self, agent_name=ctx.agent.name if ctx.agent else None)

    def get_wrapper_model(self, model: Model) -> Model:
        return _RecordedModel(model, self)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ai.ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        async def execute(*_: Any) -> Any:
            value = await handler(args)
            result = value if isinstance(value, ai.ToolReturn) else ai.ToolReturn(value)
            return _TOOL_RESULTS.dump_python([result], mode="json", by_alias=True)

        stored = await self.step.once(f"tool {call.tool_name}", execute, call.tool_call_id, call.args)
        return _TOOL_RESULTS.validate_json(encode(stored))[0]


class _RecordedModel(WrapperModel):
    def __init__(self, wrapped: Model, recorded: Recorded) -> None:
        super().__init__(wrapped)
        self._recorded = recorded

    async def request(
        self, messages: list[ai.ModelMessage], model_settings: ModelSettings | None, parameters: ModelRequestParameters
    ) -> ai.ModelResponse:
        ctx = self._recorded.step

        async def send(*_: Any) -> Any:
            if self._recorded.stream:
                response = await self._stream(messages, model_settings, parameters)
            else:
                _spend(ctx, response := await self.wrapped.request(messages, model_settings, parameters))
            return _MESSAGES.dump_python([response], mode="json")

        stored = await ctx.once(f"model {self.model_name}", send, self._recorded.agent_name, list(_gist(messages)))
        [response] = _MESSAGES.validate_json(encode(stored))
        assert isinstance(response, ai.ModelResponse)
        return response

    async def _stream(self, *request: Any) -> ai.ModelResponse:
        ctx = self._recorded.step
        async with self.wrapped.request_stream(*request) as stream:
            try:
                async for event in stream:
                    match event:
                        case (
                            ai.PartStartEvent(part=ai.TextPart(content=text))
                            | ai.PartDeltaEvent(delta=ai.TextPartDelta(content_delta=text))
                        ) if text:
                            ctx.emit(text)
            finally:
                # A stream that breaks is paid for as far as it got.
                _spend(ctx, stream.get())
        return stream.get()


def _gist(messages: list[ai.ModelMessage]) -> Iterator[Any]:
    """What tells one request from another. Times and instructions are left out: they may differ on each attempt."""
    for message in messages:
        for part in message.parts:
            said = part.content if isinstance(part, ai.UserPromptPart | ai.TextPart) else None
            yield part.part_kind, said, getattr(part, "tool_name", None) and getattr(part, "tool_call_id", None)


def _spend(ctx: Context, response: ai.ModelResponse) -> None:
    cost = response.usage.cost
    if cost is None and response.model_name:
        # A model with no known price, such as a local one, counts in tokens alone.
        with suppress(LookupError):
            cost = response.cost().total_price
    ctx.spend(tokens=response.usage.total_tokens, cost=cost or Decimal())


class _Paused(BaseModel):
    """A run that waits for people."""

    messages: list[Any]
    approvals: list[str]


def as_agent(
    app: App,
    agent: AbstractAgent[Any, Any],
    *,
    deps: Callable[[Context], Any] = lambda ctx: ctx,
    stream: bool = True,
    **options: Unpack[AgentOptions],
) -> Agent[Any]:
    """Add a Pydantic AI agent to the app. Its input is the prompt, sent as JSON unless it is a string.

    A tool call that needs approval becomes a question, and the run then goes on in the agent `<name>_resumed`.
    `deps` makes the run's dependencies from the step's context, which by default they are.
    """
    if not (name := options.pop("name", None) or agent.name):
        raise Invalid("The Pydantic AI agent has no name. Pass name= to it or to as_agent.")
    # Pydantic AI lets no run change the output type of an agent with validators, so such an agent must allow for it.
    outputs = None if getattr(agent, "_output_validators", None) else [agent.output_type, DeferredToolRequests]

    async def run(ctx: Context, **start: Any) -> Any:
        result = await agent.run(**start, deps=deps(ctx), output_type=outputs, capabilities=[Recorded(ctx, stream)])
        if not isinstance(pending := result.output, DeferredToolRequests):
            return result.output
        questions = {
            call.tool_call_id: ask({"tool": call.tool_name, "arguments": call.args_as_dict()}, answer=answer)
            for calls, answer in ((pending.approvals, bool), (pending.calls, Any))
            for call in calls
        }
        messages = _MESSAGES.dump_python(result.all_messages(), mode="json")
        kept = _Paused(messages=messages, approvals=[call.tool_call_id for call in pending.approvals])
        return gather(questions, then=resumed, keep=kept)

    async def begin(prompt: Relayed, ctx: Context) -> Any:
        return await run(ctx, user_prompt=prompt if isinstance(prompt, str) else encode(prompt).decode())

    async def resume(answers: dict[str, Any], ctx: Context, kept: _Paused) -> Any:
        """Go on with a run once its tool calls have been approved, refused or answered."""
        results = DeferredToolResults()
        for id, answer in answers.items():
            if id in kept.approvals:
                results.approvals[id] = answer
            else:
                results.calls[id] = answer
        history = _MESSAGES.validate_json(encode(kept.messages))
        return await run(ctx, message_history=history, deferred_tool_results=results)

    begin.__doc__ = agent.description
    if (hands_to := options.get("hands_to")) is not None:
        options["hands_to"] = [*hands_to, f"{name}_resumed"]
    # Work that is handed to a capability is a prompt, which the second agent cannot take.
    resumed = app.agent(resume, **options | {"name": f"{name}_resumed", "capabilities": ()})
    return app.agent(begin, **options | {"name": name})

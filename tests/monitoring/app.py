import asyncio
import logging

from opentelemetry import trace

from wayline import App, Context, Critical, Fail, RetryPolicy, ask, handoff

app = App()
log = logging.getLogger("shop")
tracer = trace.get_tracer("shop")


@app.agent
async def writer(text: str, ctx: Context):
    ctx.spend(tokens=7, cost=0.25)
    with tracer.start_as_current_span("draft"):
        await asyncio.sleep(0.03)
    return handoff(editor, text)


@app.agent(retry=RetryPolicy(first=0.01))
def editor(text: str, ctx: Context):
    log.warning("editing %s", text, extra={"task": "mine", "ratio": float("nan")})
    with tracer.start_as_current_span("proofread"):
        pass
    if ctx.attempt == 1:
        raise ConnectionError(f"could not edit {text}")
    return text


@app.agent
async def clerk(what: str):
    if what == "ask":
        return ask("Go on?")
    raise {"fail": Fail, "critical": Critical}[what]("no")

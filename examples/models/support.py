"""A support swarm: peers pass a customer among themselves, and a person approves each refund.

Set WAYLINE_MODEL, start `wayline dev examples/models/support.py`, then: wayline submit support "I paid twice" --wait
Each reply comes as a question, which the customer answers with `wayline answer`. Refunds go to PAYMENTS_URL.
"""

from pydantic_ai import Agent, RunContext
from refund import Refund, pay

from wayline import App, Context
from wayline.integrations.pydantic_ai import as_agent, chosen_model
from wayline.patterns import Reply, Transfer, swarm

app = App()
model = chosen_model()


def peer(name: str, job: str) -> Agent:
    instructions = (
        f"You are `{name}` on a support desk. {job} You get the conversation as JSON. Reply to the customer, "
        "with done=true once nothing is left to do, or transfer to the one of `peers` who fits better."
    )
    return Agent(model, name=name, description=job, instructions=instructions, output_type=[Reply, Transfer])


triage = peer("triage", "You find out what the customer needs.")
technical = peer("technical", "You solve problems with the product.")
billing = peer("billing", "You handle invoices and refunds.")


@billing.tool(requires_approval=True)
async def refund(run: RunContext[Context], request: Refund) -> str:
    """Refund an order, and return the reference."""
    return await run.deps.once("refund", pay, request, run.deps.idempotency_key(request.order), key=request.order)


support = swarm(app, "support", peers=[as_agent(app, each) for each in (triage, technical, billing)], asking=True)

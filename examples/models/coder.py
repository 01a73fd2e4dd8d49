"""A planner, a coder and a critic. The code is read and never run.

Set WAYLINE_MODEL, start `wayline dev examples/models/coder.py`, then: wayline submit program "Parse a CSV line" --wait
"""

from pydantic_ai import Agent

from wayline import App
from wayline.integrations.pydantic_ai import as_agent, chosen_model
from wayline.patterns import Verdict, critic_loop

app = App()
model = chosen_model()

PLAN = "Plan a Python function for this goal in a few steps. Name the edge cases."
CODE = "Write the Python for this goal and plan. If there is a draft, mend what the feedback names. Reply with code."
JUDGE = "Judge whether the draft meets the goal, edge cases included. If it does not, say what to mend."

planner = as_agent(app, Agent(model, name="planner", instructions=PLAN))
coder = as_agent(app, Agent(model, name="coder", instructions=CODE))
critic = as_agent(app, Agent(model, name="critic", instructions=JUDGE, output_type=Verdict))

program = critic_loop(app, "program", planner=planner, coder=coder, critic=critic, rounds=3)

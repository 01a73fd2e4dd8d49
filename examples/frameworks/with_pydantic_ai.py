"""A Pydantic AI agent. Needs the extra `pydantic-ai`, and a model such as WAYLINE_MODEL=openai:gpt-4o-mini."""

from pydantic_ai import Agent

from wayline import App
from wayline.integrations.pydantic_ai import as_agent, chosen_model

app = App()
outliner = as_agent(app, Agent(chosen_model(), name="outliner", instructions="Outline an article on the topic."))

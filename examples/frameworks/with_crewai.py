"""A CrewAI crew. Needs `crewai` and OPENAI_API_KEY."""

import os

from crewai import LLM, Agent, Crew, Task

from wayline import App, Context

app = App()


def make_crew() -> Crew:
    llm = LLM(model=os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), provider="openai")
    agent = Agent(role="Editor", goal="Make drafts short and clear", backstory="You edit a magazine.", llm=llm)
    task = Task(description="Edit this draft: {draft}", expected_output="The edited text", agent=agent)
    return Crew(agents=[agent], tasks=[task])


@app.agent
def editor(draft: str, ctx: Context) -> str:
    crew = make_crew()  # A crew and its LLM hold a run's state and usage, so each step needs its own.
    try:
        return crew.kickoff({"draft": draft}).raw
    finally:
        ctx.spend(tokens=crew.calculate_usage_metrics().total_tokens)

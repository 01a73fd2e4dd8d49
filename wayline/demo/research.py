"""A researcher, a writer and a reviewer answer a question from documents, and a person signs the answer off.

It runs on the model that WAYLINE_MODEL names: `wayline dev wayline.demo.research`.
"""

from pydantic import BaseModel, Field

from wayline import App, Outcome, ask, gather, handoff
from wayline.integrations.pydantic_ai import as_agent, chosen_model

# After Wayline's own import, which says how to install it.
from pydantic_ai import Agent  # isort: skip

app = App()
_ROUNDS = 2
_MODEL = chosen_model()


def _role(name: str, instructions: str) -> Agent:
    return Agent(_MODEL, name=name, instructions=instructions)


researcher = as_agent(
    app, _role("researcher", "List briefly the facts in the document that bear on the question."), concurrency=8
)
writer = as_agent(app, _role("writer", "Answer the question in one paragraph, from the notes alone."))
reviewer = as_agent(
    app, _role("reviewer", "If the notes support the draft, reply APPROVED. If not, say briefly what is wrong.")
)


class Brief(BaseModel):
    question: str = Field(min_length=1)
    documents: dict[str, str] = Field(min_length=1, description="Text, by file name")


class Report(BaseModel):
    question: str
    notes: dict[str, str] = {}
    draft: str = ""
    review: str = ""
    round: int = 1
    signed_off: bool = False

    def prompt(self) -> str:
        parts = {f"Notes on {name}": notes for name, notes in self.notes.items()}
        parts |= {"Question": self.question, "Draft": self.draft, "Review of the draft": self.review}
        return "\n\n".join(f"{title}:\n{text}" for title, text in parts.items() if text)


@app.agent
async def research(brief: Brief) -> Outcome:
    """Answer a question from documents."""
    readings = {
        name: handoff(researcher, f"Document:\n{text}\n\nQuestion:\n{brief.question}")
        for name, text in brief.documents.items()
    }
    return gather(readings, then=researched, keep=brief.question)


@app.agent
async def researched(notes: dict[str, str], kept: str) -> Outcome:
    report = Report(question=kept, notes=notes)
    return handoff(writer, report.prompt(), then=drafted, keep=report)


@app.agent
async def drafted(draft: str, kept: Report) -> Outcome:
    kept.draft, kept.review = draft, ""
    return handoff(reviewer, kept.prompt(), then=reviewed, keep=kept)


@app.agent
async def reviewed(review: str, kept: Report) -> Outcome:
    kept.review = review
    if review.lstrip(" \n*#").upper().startswith("APPROVED") or kept.round >= _ROUNDS:
        return ask({"sign off": kept.draft, "review": review}, answer=bool, then=signed, keep=kept)
    kept.round += 1
    return handoff(writer, kept.prompt(), then=drafted, keep=kept)


@app.agent
async def signed(answer: bool, kept: Report) -> Report:
    kept.signed_off = answer
    return kept

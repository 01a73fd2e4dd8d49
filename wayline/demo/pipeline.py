"""`review` hands a change to three reviewers at once, and `merge` makes one verdict of their findings."""

from collections import Counter
from typing import Literal

from pydantic import BaseModel, Field

from wayline import App, Outcome, gather, handoff
from wayline.demo.analysis import SYNTAX, analyse

app = App()
_WORST_FIRST = ["syntax", "security", "performance", "style"]


class Change(BaseModel):
    files: dict[str, str] = Field(min_length=1, description="Python source, by file name")


class Finding(BaseModel, frozen=True):
    reviewer: str
    file: str
    line: int
    rule: str
    message: str


class Verdict(BaseModel):
    verdict: Literal["approved", "changes requested"]
    summary: str
    findings: list[Finding]


@app.agent
async def review(code: Change | str) -> Outcome:
    """Review Python source for security, performance and style."""
    change = Change(files={"input.py": code}) if isinstance(code, str) else code
    return gather([handoff(reviewer, change) for reviewer in (security, performance, style)], then=merge)


@app.agent(concurrency=4)
def security(change: Change) -> list[Finding]:
    """Look for injection, unsafe deserialisation, weak hashes and secrets in the code."""
    return _findings("security", change, "S", ignore="S101")


@app.agent(concurrency=4)
def performance(change: Change) -> list[Finding]:
    """Look for wasteful loops and for calls that block an event loop."""
    return _findings("performance", change, "PERF,C4,ASYNC")


@app.agent(concurrency=4)
def style(change: Change) -> list[Finding]:
    """Look for dead code, likely bugs and unusual names."""
    return _findings("style", change, "E4,E7,F,B,N,SIM")


@app.agent
async def merge(reviews: list[list[Finding]]) -> Verdict:
    """Request changes if the code does not parse or is unsafe. Other findings are advice."""
    findings = sorted(
        {finding for found in reviews for finding in found},
        key=lambda f: (_WORST_FIRST.index(f.reviewer), f.file, f.line, f.rule, f.message),
    )
    counts = Counter(finding.reviewer for finding in findings)
    listed = ", ".join(f"{number} {reviewer}" for reviewer, number in counts.items())
    return Verdict(
        verdict="changes requested" if counts["syntax"] or counts["security"] else "approved",
        summary=f"Findings: {listed}." if findings else "No findings.",
        findings=findings,
    )


def _findings(reviewer: str, change: Change, rules: str, ignore: str = "") -> list[Finding]:
    return [
        Finding(reviewer="syntax" if rule == SYNTAX else reviewer, file=file, line=line, rule=rule, message=message)
        for file, line, rule, message in analyse(change.files, rules, ignore)
    ]

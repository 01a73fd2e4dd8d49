"""Prints what the demo's reviewers found."""

import click

from wayline.cli import output
from wayline.cli.output import Styled, paint, say
from wayline.demo import Verdict

_COLOURS = {"syntax": "red", "security": "red", "performance": "yellow", "style": "cyan"}
_SHOWN = 50


def show_verdict(verdict: Verdict) -> None:
    if verdict.findings:
        click.echo()
        rows = [
            (Styled(f.reviewer, _COLOURS.get(f.reviewer)), f"{f.file}:{f.line}", Styled(f.rule, "dim"), f.message)
            for f in verdict.findings[:_SHOWN]
        ]
        output.table(["reviewer", "where", "rule", "finding"], rows)
        if hidden := verdict.findings[_SHOWN:]:
            say(f"{output.count(len(hidden), 'more finding')}. See them all with --json.", "dim")
    decision = paint(verdict.verdict, "green" if verdict.verdict == "approved" else "red")
    click.echo(f"\n{paint('Verdict:', 'bold')} {decision}. {output.one_line(verdict.summary)}")

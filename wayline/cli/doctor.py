"""`wayline doctor`."""

import asyncio
import textwrap

import click

from wayline.cli import output

_COLOURS = {"ok": "green", "warn": "yellow", "fail": "red"}
_INDENT = " " * 19


@click.command()
@output.json_option
def doctor(as_json: bool) -> None:
    """Check the settings, both stores and the fleet. Exits with 1 if a check fails."""
    from wayline.engine.doctor import Finding, examine

    async def run() -> list[Finding]:
        findings = []
        async for finding in examine():
            findings.append(finding)
            if not as_json:
                status = output.paint(f"{finding.status:<6}", _COLOURS[finding.status])
                click.echo(f"{status}{finding.check:<13}{_wrap(finding.detail)}")
                if finding.remedy:
                    click.echo(_INDENT + output.paint(_wrap(finding.remedy), "bold"))
        return findings

    findings = asyncio.run(run())
    healthy = all(finding.status != "fail" for finding in findings)
    if as_json:
        output.print_json({"healthy": healthy, "checks": findings})
    raise SystemExit(0 if healthy else 1)


def _wrap(text: str) -> str:
    width = max((output.columns() or 10_000) - len(_INDENT), 30)
    lines = textwrap.wrap(output.one_line(text), width, break_long_words=False, break_on_hyphens=False)
    return f"\n{_INDENT}".join(lines)

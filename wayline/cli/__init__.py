"""The `wayline` command: argument handling and printing, nothing else."""

import signal
from functools import cache
from importlib import import_module

import click

from wayline.cli.output import safe
from wayline.core.errors import WaylineError, nearest

# A command's module is imported only when it runs, so that a short command starts quickly.
_COMMANDS = {
    "demo": "local",
    "dev": "local",
    "submit": "submitting",
    "status": "reading",
    "tasks": "reading",
    "events": "reading",
    "answer": "acting",
    "send": "acting",
    "cancel": "acting",
    "retry": "acting",
    "fork": "acting",
    "budget": "acting",
    "delete": "acting",
    "migrate": "serve",
    "api": "serve",
    "worker": "serve",
    "agents": "fleet",
    "workers": "fleet",
    "routes": "routing",
    "contracts": "contracts",
    "keys": "keys",
    "locks": "locks",
    "doctor": "doctor",
    "replay": "replay",
    "prune": "prune",
}
_HEADINGS = {
    "local": "Start here",
    **dict.fromkeys(["submitting", "reading", "acting"], "Work with tasks"),
}


@cache
def _summaries(module: str) -> dict[str, str]:
    """The first paragraph of each function's docstring, from the source: importing every command takes a second."""
    import ast
    from importlib.resources import files

    tree = ast.parse(files("wayline.cli").joinpath(f"{module}.py").read_bytes())
    functions = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
    return {node.name: (ast.get_docstring(node) or "").partition("\n\n")[0] for node in functions}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            import_module(f"wayline.cli.{_COMMANDS[cmd_name]}"), cmd_name.replace("-", "_")
        )
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        width = max(map(len, _COMMANDS))
        for name, module in _COMMANDS.items():
            row = name.ljust(width), _summaries(module)[name.replace("-", "_")]
            sections.setdefault(_HEADINGS.get(module, "Run in production"), []).append(row)
        for heading, rows in sections.items():
            with formatter.section(heading):
                formatter.write_dl(rows)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in _COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {args[0]!r}.{nearest(args[0], _COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except WaylineError as error:
            raise click.ClickException(safe(error)) from None
        except KeyboardInterrupt:
            click.echo(err=True)
            raise click.exceptions.Exit(128 + signal.SIGINT) from None
        except click.exceptions.NoArgsIsHelpError:
            raise
        except click.UsageError as error:
            raise click.UsageError(safe(error.format_message()), error.ctx) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(package_name="wayline")
def main() -> None:
    """Run pipelines of AI agents on Kafka and Postgres."""

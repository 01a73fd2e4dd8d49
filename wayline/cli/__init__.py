"""The `wayline` command: argument handling and printing, nothing else."""

from importlib import import_module

import click

from wayline.core.errors import WaylineError

# A command's module is imported only when it runs, so that a short command starts quickly.
_COMMANDS = {
    "migrate": "serve",
    "api": "serve",
    "worker": "serve",
}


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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except WaylineError as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands)
@click.version_option(package_name="wayline")
def main() -> None:
    """Run pipelines of AI agents on Kafka and Postgres."""

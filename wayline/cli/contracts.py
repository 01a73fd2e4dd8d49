"""`wayline contracts`."""

from pathlib import Path

import click

from wayline.cli import output
from wayline.core.errors import Invalid


@click.command()
@click.argument("app")
@click.option(
    "--dir", "folder", default="contracts", show_default=True, type=click.Path(file_okay=False, path_type=Path)
)
@click.option("--check", is_flag=True, help="Write nothing, and also fail if a file is out of date.")
def contracts(app: str, folder: Path, check: bool) -> None:
    """Write the JSON Schemas of APP's agents for keeping in git, and fail on a breaking change."""
    from wayline.agents import contract_files
    from wayline.agents.loading import load_app

    agents = load_app(app).select()
    broken, changed = contract_files.review(agents, folder)
    if broken:
        raise Invalid("\n  ".join([f"{output.count(len(broken), 'breaking change')}; nothing was written.", *broken]))
    if check and changed:
        raise Invalid(f"Out of date: {', '.join(map(str, changed))}. Run this without --check, and commit the files.")
    contract_files.write(changed)
    for path in changed:
        output.say(f"Wrote {path}")
    output.say(f"The contracts of {output.count(len(agents), 'agent')} are up to date, and nothing breaks.")

"""Brings a namespace's schema up to date with Alembic."""

from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from alembic.util import CommandError

from wayline.core.errors import WaylineError
from wayline.db.database import connection_options, unreachable
from wayline.settings import Settings


def connect(settings: Settings) -> sa.Engine:
    return sa.create_engine("postgresql+psycopg://", connect_args=connection_options(settings), poolclass=sa.NullPool)


def upgrade(settings: Settings) -> None:
    """All or nothing, and safe to run from several processes at once."""
    try:
        with connect(settings).begin() as connection:
            _upgrade(connection, settings.namespace)
    except sa.exc.OperationalError as error:
        raise unreachable(error.orig or error) from None
    except sa.exc.ProgrammingError as error:
        cause = str(error.orig).partition("\n")[0]
        raise WaylineError(
            f"Schema {settings.namespace!r} cannot be migrated: {cause}. "
            "Use a role that may create it, and a WAYLINE_NAMESPACE that holds nothing else."
        ) from None
    except CommandError as error:
        raise WaylineError(f"A newer Wayline has migrated this database ({error}). Upgrade Wayline.") from None


def _upgrade(connection: sa.Connection, schema: str) -> None:
    if (encoding := connection.scalar(sa.text("SHOW server_encoding"))) != "UTF8":
        raise WaylineError(f"The database's encoding is {encoding}. Create one with ENCODING 'UTF8'.")
    connection.execute(
        sa.select(sa.func.pg_advisory_xact_lock(sa.func.hashtextextended(f"wayline migrate {schema}", 0)))
    )
    if not sa.inspect(connection).has_schema(schema):
        connection.execute(sa.schema.CreateSchema(schema))
    connection.exec_driver_sql(f'SET LOCAL search_path = "{schema}"')
    config = Config(attributes={"connection": connection, "schema": schema})
    config.set_main_option("script_location", str(files("wayline.migrations")).replace("%", "%%"))
    command.upgrade(config, "head")


def revision(settings: Settings) -> str:
    """The schema's revision. Raises unless it is the one that this code expects."""
    scripts = ScriptDirectory(str(files("wayline.migrations")))
    try:
        with connect(settings).connect() as connection:
            context = MigrationContext.configure(connection, opts={"version_table_schema": settings.namespace})
            found = context.get_current_revision()
    except sa.exc.DBAPIError as error:
        raise unreachable(error.orig or error) from None
    if found and found == scripts.get_current_head():
        return found
    if found and found not in {script.revision for script in scripts.walk_revisions()}:
        raise WaylineError(f"A newer Wayline has migrated this database, to revision {found}. Upgrade Wayline.")
    state = f"is at the older revision {found}" if found else "does not exist"
    raise WaylineError(f"Schema {settings.namespace!r} {state}. Run `wayline migrate`.")

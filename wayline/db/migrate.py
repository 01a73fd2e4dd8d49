"""Brings a namespace's schema up to date with Alembic."""

from importlib.resources import files

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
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

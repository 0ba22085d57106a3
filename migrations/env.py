"""Alembic's entry point, for `store.upgrade()` and for the `alembic` command alike."""

from alembic import context

from pfsastore.errors import PfsaError
from pfsastore.store.db import schema
from pfsastore.store.db.address import Address
from pfsastore.store.db.database import Database


def is_ours(name, kind, parents):
    """Whether `schema` declares it. Indexes are the migrations' alone."""
    return kind != "index" and (kind != "table" or name.startswith("pfsa_"))


def migrate(connection):
    context.configure(
        connection=connection,
        target_metadata=schema.metadata,
        version_table=schema.REVISION_TABLE,
        include_name=is_ours,
        render_as_batch=True,
        transactional_ddl=True,
    )
    context.run_migrations()


def main():
    if "connection" in context.config.attributes:
        migrate(context.config.attributes["connection"])
        return
    if context.is_offline_mode():
        raise SystemExit("The migrations need a database: leave out --sql.")
    given = context.get_x_argument(as_dictionary=True).get("url")
    try:
        database = Database(Address.of(given or context.config.get_main_option("sqlalchemy.url")))
        with database.migrating() as session:
            migrate(session.connection)
    except PfsaError as error:
        raise SystemExit(str(error)) from None
    database.close()


main()

"""A store as other programs see it: through a driver, with none of our code."""

import sqlite3
from contextlib import closing


def connect(url):
    if "://" not in url:
        connection = sqlite3.connect(url, isolation_level=None)
        connection.execute("PRAGMA synchronous = OFF")
        return closing(connection)
    import psycopg

    connection = psycopg.connect(url, autocommit=True)
    connection.execute("SET session_replication_role = replica")  # foreign keys off, as in SQLite
    return connection


def sql(url, statement):
    with connect(url) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


def everything(url):
    """Every row of every table."""
    from pfsastore.store.db.schema import metadata

    with connect(url) as connection:
        return {
            table: sorted(connection.execute(f"SELECT * FROM {table}").fetchall(), key=repr)
            for table in metadata.tables
        }

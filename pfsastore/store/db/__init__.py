"""Connections, transactions and tables."""

from pfsastore.store.db.database import Database
from pfsastore.store.db.session import Row, Session, columns

__all__ = ["Database", "Row", "Session", "columns"]

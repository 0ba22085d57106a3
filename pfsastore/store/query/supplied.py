"""Values that Python hands to a search. No table is written, so a reader needs no right to write.

A query looks them up, and never joins them: they have no index or statistics, so PostgreSQL would
scan them again for each version.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sqlalchemy import BigInteger, Double, Text, bindparam, cast, column, func, select

from pfsastore.store.db import Session
from pfsastore.store.db.fields import encode
from pfsastore.store.db.schema import versions

Find = Callable[[Session], Mapping[int, Any]]
_TYPES: dict[type, Any] = {int: BigInteger, float: Double, str: Text}


def key_of(model: Any, number: Any) -> Any:
    """A version's key as one number, in Python or in SQL."""
    return model * 2**32 + number


VERSION = key_of(cast(versions.c.model_id, BigInteger), versions.c.number)


class Supplied:
    def __init__(self, backend: str) -> None:
        self.backend = backend
        self._finders: dict[str, Find] = {}
        self.found: dict[str, str] = {}
        """The parameters for a query, after `find`."""

    def lookup(self, key: Any, kind: type, find: Find, first: bool = True) -> Any:
        """The value for a `key`, or NULL, in what `find` returns once the search runs. Those that
        are not `first` may themselves make queries that look values up."""
        name = f"{'first' if first else 'later'}{len(self._finders)}"
        self._finders[name], given = find, self._json(bindparam(name, type_=Text))
        if self.backend == "postgresql":
            cell = cast(func.jsonb_extract_path_text(given, cast(key, Text)), _TYPES[kind])
            return cell.collate("C") if kind is str else cell
        each = func.json_each(given).table_valued("key", column("value", _TYPES[kind]))
        # SQLite makes itself an index on such a table.
        rows = select(cast(each.c.key, BigInteger).label("key"), each.c.value).cte(name)
        rows = rows.prefix_with("MATERIALIZED")
        found = select(rows.c.value).where(rows.c.key == key)
        return found.correlate_except(rows).scalar_subquery()

    def passing(self, test: Callable[[Any], Any]) -> Callable[[Session, Iterable[str]], list[str]]:
        """A function that keeps the texts that pass a `test` in SQL."""
        given, is_sqlite = self._json(bindparam("texts", type_=Text)), self.backend == "sqlite"
        unpack = func.json_each if is_sqlite else func.jsonb_array_elements_text
        value = unpack(given).table_valued(column("value", Text)).c.value
        query = select(value).where(test(value if is_sqlite else value.collate("C")))
        return lambda session, texts: [t for (t,) in session.query(query, texts=encode([*texts]))]

    def find(self, session: Session) -> None:
        for name in sorted(self._finders):
            self.found[name] = encode(self._finders[name](session))

    def _json(self, text: Any) -> Any:
        if self.backend == "sqlite":
            return text
        from sqlalchemy.dialects.postgresql import JSONB

        return cast(text, JSONB)

"""Where a store is, and how to say so without its password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from pfsastore.errors import StoreError

DEFAULT_FILE = "pfsastore.db"
_SECRET_OPTIONS = ("password", "sslpassword")
_PLACE_OPTIONS = ("host", "port", "dbname", "service")
_FORMS = "Give a file's path, or postgresql://user@host:port/database."
ESCAPES = "In a password write @ as %40, & as %26, ? as %3F and % as %25."


def redact(text: str) -> str:
    """An address, even a malformed one, without any password."""
    text = re.sub(r"(?is)(password\s*=).*", r"\1***", text)
    return re.sub(r"(?s)^(\w[\w+]+:(?:/+[^:/]*:|(?!/))).*@", r"\1***@", text)


@dataclass(frozen=True)
class Address:
    """A SQLite file, a SQLite database in memory, or a PostgreSQL database."""

    path: Path | None = None
    server: URL | None = field(default=None, repr=False)
    """Without its secrets, since SQLAlchemy prints a password that is given as an option."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of(cls, where: str | os.PathLike[str] | URL | None) -> "Address":
        """Left out, it is PFSASTORE_URL, else pfsastore.db in the current folder."""
        if where is None:
            where = os.environ.get("PFSASTORE_URL") or DEFAULT_FILE
        if isinstance(where, URL):
            return cls._of_url(where)
        if not isinstance(where, str | os.PathLike):
            raise StoreError(f"A {type(where).__name__} is not the address of a store.", _FORMS)
        text = os.fspath(where)
        if "://" in text:
            return cls._of_url(_parsed(text.strip()))
        if not text.strip() or "\0" in text or redact(text) != text:
            raise StoreError("The store's address is neither a path nor a URL.", _FORMS)
        return cls._of_file(text)

    @classmethod
    def _of_file(cls, name: str) -> "Address":
        return cls() if name == ":memory:" else cls(Path(name).expanduser().absolute())

    @classmethod
    def _of_url(cls, url: URL) -> "Address":
        backend = url.get_backend_name()
        if backend == "sqlite":
            if url.query or url.host or url.username:
                raise StoreError("A SQLite URL takes only a path.", "Write sqlite:///models.db.")
            return cls._of_file(url.database or ":memory:")
        if backend not in ("postgresql", "postgres"):
            raise StoreError(f"A store cannot be kept in {backend!r}.", _FORMS)
        secrets = {"password": str(url.password)} if url.password else {}
        given = [name for name in url.query if name.lower() in _SECRET_OPTIONS]
        secrets |= {name.lower(): url.normalized_query[name][-1] for name in given}
        query = url.difference_update_query(given).query
        bare = URL.create(
            "postgresql+psycopg", url.username, None, url.host, url.port, url.database, query
        )
        return cls(server=bare, secrets=secrets)

    def hide(self, message: str) -> str:
        """A driver's message without this address's secrets."""
        for secret in filter(None, self.secrets.values()):
            message = message.replace(secret, "***")
        return message

    def __str__(self) -> str:
        if self.server is None:
            return str(self.path or ":memory:")
        # Any other option could be the rest of a password that has an unescaped &.
        shown = {name: value for name, value in self.server.query.items() if name in _PLACE_OPTIONS}
        return self.server.set(drivername="postgresql", query=shown).render_as_string()


def _parsed(text: str) -> URL:
    """The URL. One that could be read with part of its password as the host is refused."""
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        raise StoreError("The store's URL cannot be read.", f"{_FORMS} {ESCAPES}") from None
    if url.password is not None:
        password, _, rest = text.split("://", 1)[1].split(":", 1)[1].partition("@")
        if "@" in rest or re.search(r"[?&]\w+=", password):
            raise StoreError("It is unclear where the password in the URL ends.", ESCAPES)
    return url

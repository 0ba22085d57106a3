"""Where a store is, and how to say so without its password."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from pfsastore.errors import StoreError

DEFAULT_FILE = "pfsastore.db"
_SECRET_OPTIONS = ("password", "sslpassword")
_PLACE_OPTIONS = ("host", "port", "dbname", "service")
_FORMS = "Give a file's path, or postgresql://user@host:port/database."
# How libpq and SQLite are addressed elsewhere. Taken for a path, it would make a stray file.
_FOREIGN_FORM = re.compile(
    r"(?i)\s*((file|sqlite3?|postgres(ql)?|jdbc)(\+\w+)?:"
    r"|(host|hostaddr|port|dbname|user|service|sslmode|server|database)\s*=)|\w+\s*=.*\s(host|dbname)\s*="
)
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
        if isinstance(where, str) and "://" not in text and _FOREIGN_FORM.match(text):
            raise StoreError(
                "The store's address is neither a path nor a URL that pfsastore reads.",
                f"{_FORMS} For a file of that very name, put ./ in front.",
            )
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
        url = _with_hosts(text)
    except (ArgumentError, ValueError):
        raise StoreError("The store's URL cannot be read.", f"{_FORMS} {ESCAPES}") from None
    if url.password is not None:
        password, _, rest = text.split("://", 1)[1].split(":", 1)[1].partition("@")
        if "@" in rest or re.search(r"[?&]\w+=", password):
            raise StoreError("It is unclear where the password in the URL ends.", ESCAPES)
    return url


def _with_hosts(text: str) -> URL:
    """A URL may list several hosts or a socket's folder, which SQLAlchemy takes as options."""
    found = re.fullmatch(
        r"(?s)(postgres[\w+]*://(?:[^@/]*@)?)([^@/?]*[,%][^@/?]*)([/?][^@]*)?", text
    )
    if not found:
        return make_url(text)
    start, listed, rest = found.groups("")
    places = [make_url(f"postgresql://{place}") for place in listed.split(",")]
    hosts = ",".join(unquote(place.host or "") for place in places)
    ports = ",".join(str(place.port or "") for place in places)
    return make_url(start + rest).update_query_dict(
        {"host": hosts} | ({"port": ports} if ports.strip(",") else {})
    )

import logging
import os
import socket
import sqlite3
import traceback
from pathlib import PureWindowsPath

import pytest

import pfsastore as ps
from pfsastore.store.db.address import Address, redact
from pfsastore.store.db.engines import sqlite_uri
from tests.postgres import PASSWORD
from tests.store.plain_sql import everything


def test_no_password_is_shown_logged_or_stored(postgres_url, coin, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "sqlalchemy")
    bare = postgres_url.replace(f":{PASSWORD}", "")
    seen = []
    for url in postgres_url, f"{bare}?password={PASSWORD}", postgres_url.replace("-", "%2D"):
        with ps.open(url) as store:
            seen += [store, store.url, store.save("m", coin), vars(store._database)]
            assert store.url == bare
    with socket.socket() as closed:  # a port of our own on which nothing listens
        closed.bind(("127.0.0.1", 0))
        for url in (
            postgres_url.replace(PASSWORD, f"{PASSWORD}%40x"),
            f"{postgres_url}_absent",
            f"{postgres_url}?sslmode={PASSWORD[:3]}&sslpassword={PASSWORD}",
            f"postgresql://tester:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/db",
        ):
            with pytest.raises(ps.PfsaError) as error:
                ps.open(url).search()
            seen += traceback.format_exception(error.value)
    assert PASSWORD not in repr([seen, caplog.text, everything(postgres_url)])


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:one@two@host/db",
        "postgresql://me:one@two/x@host/db",
        "postgresql://me:one@host:two/db",
        "postgresql://host:5432/db?password=one@two",
        "postgresql://host/db?password=one&two=x",
        "postgresql://host/db?port=x&Password=one@two",
        "postgresql://me:one/db",
        "postgresql:/me:one@host/db",
        "me:one@host/db",
        "host=server password=one",
        "mysql://me:one@host/db",
        "sqlite://me:one@/models.db",
    ],
)
def test_a_malformed_url_is_refused_without_its_password(url):
    with pytest.raises(ps.PfsaError) as error:
        ps.open(url)
    assert "one" not in str(error.value)
    assert "two" not in str(error.value)


def test_redaction_of_raw_text():
    assert redact("postgresql://me:a@b/c@host/db") == "postgresql://me:***@host/db"
    assert redact("postgresql://host/db?password=a&b") == "postgresql://host/db?password=***"
    assert redact(r"C:\me@work\models.db") == r"C:\me@work\models.db"


def test_paths(tmp_path, monkeypatch, coin):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PFSASTORE_URL", raising=False)
    odd = ps.open("100% of #1?.db")
    assert ps.open().url == str(tmp_path / "pfsastore.db")
    monkeypatch.setenv("PFSASTORE_URL", f"sqlite:///{tmp_path}/other.db")
    assert ps.open().url == str(tmp_path / "other.db")
    monkeypatch.chdir("/")
    odd.save("m", coin)
    assert [path.name for path in tmp_path.iterdir()] == ["100% of #1?.db"]
    with pytest.raises(ps.PfsaError, match="folder"):
        ps.open(tmp_path / "absent" / "models.db").save("m", coin)
    with pytest.raises(ps.PfsaError, match="is a folder"):
        ps.open(tmp_path).search()


@pytest.mark.parametrize(
    "address",
    [
        "host=db dbname=models user=ana",
        " dbname = models",
        "application_name=x host=db",
        "file:a.db?mode=ro",
        "sqlite:a.db",
        "postgresql:models",
    ],
)
def test_another_program_s_address_makes_no_file(address, tmp_path, monkeypatch, coin):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ps.PfsaError, match="neither a path nor a URL"):
        ps.open(address)
    for name in f"./{address}", "a=b.db":
        ps.open(name).save("m", coin)
    assert {path.name for path in tmp_path.iterdir()} == {address, "a=b.db"}


def test_the_next_host_is_tried(postgres_url, coin):
    with socket.socket() as closed:  # a port of our own on which nothing listens
        closed.bind(("127.0.0.1", 0))
        hosts = postgres_url.replace("@", f"@127.0.0.1:{closed.getsockname()[1]},")
        with ps.open(f"{hosts}?target_session_attrs=read-write") as store:
            assert store.save("m", coin).number == 1
            with ps.open(store.url.replace("tester", f"tester:{PASSWORD}")) as again:
                assert again.names() == ["m"]


def test_hosts_are_read_as_libpq_reads_them():
    for url, options in {
        "postgresql://a,b/db": {"host": "a,b"},
        "postgresql://ana:x,y@a:1,[::1]:2/db": {"host": "a,::1", "port": "1,2"},
        "postgresql://%2Fsome%2Ffolder/db": {"host": "/some/folder"},
    }.items():
        server = Address.of(url).server
        assert (server.host, server.database, server.query) == (None, "db", options)


def test_windows_paths_are_uris_that_sqlite_takes(tmp_path):
    assert sqlite_uri(PureWindowsPath(r"C:\a b\m.db")) == "file:///C:/a%20b/m.db?mode=rw"
    assert sqlite_uri(PureWindowsPath(r"\\nas\team\m.db")) == "file:////nas/team/m.db?mode=rw"
    if os.name == "posix":  # where two slashes are as good as one
        (tmp_path / "m.db").touch()
        sqlite3.connect(sqlite_uri(PureWindowsPath(f"/{tmp_path}/m.db")), uri=True).close()


def test_an_old_sqlite_is_named(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    with pytest.raises(ps.PfsaError, match=r"needs 3\.35"):
        ps.open(":memory:")

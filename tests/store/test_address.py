import logging
import socket
import traceback

import pytest

import pfsastore as ps
from pfsastore.store.db.address import redact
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

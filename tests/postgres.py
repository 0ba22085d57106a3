"""A throwaway PostgreSQL server.

Import both fixtures into a test module or a conftest.py, and ask for `postgres_url`: the URL of an
empty database. Each pytest process starts one server, on a free port of the loopback interface.
"""

import atexit
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from functools import cache
from pathlib import Path

import pytest

PASSWORD = "s3cr3t-w0rd"


def binaries():
    """The folder of the server's programs, or None."""
    on_path = shutil.which("initdb")
    found = [Path(on_path)] if on_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return found[-1].resolve().parent if found else None


class Server:
    def __init__(self, durable=False):
        self.folder = Path(tempfile.mkdtemp(prefix="pfsastore-postgres-"))
        self.durable, self._names = durable, itertools.count()
        # PostgreSQL refuses to run as root.
        self.user = {"user": "nobody", "cwd": self.folder} if os.geteuid() == 0 else {}
        (self.folder / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(self.folder, "nobody")
            shutil.chown(self.folder / "password", "nobody")
        options = ["-U", "tester", "-A", "password", "-E", "UTF8", "--no-locale", "--no-sync"]
        files = ["-D", self.folder / "data", "--pwfile", self.folder / "password"]
        initdb = [binaries() / "initdb", *options, *files]
        subprocess.run(initdb, check=True, capture_output=True, **self.user)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.start()

    def start(self):
        settings = ["listen_addresses=127.0.0.1", "unix_socket_directories=", f"port={self.port}"]
        settings += [] if self.durable else ["fsync=off"]
        command = [binaries() / "postgres", "-D", self.folder / "data"]
        command += [part for setting in settings for part in ("-c", setting)]
        with (self.folder / "log").open("ab") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **self.user)
        wait_for(self.process, lambda: self.execute("SELECT 1"), self.folder / "log")

    def stop(self):
        """Stop at once, with no checkpoint, as in a crash."""
        self.process.send_signal(3)
        self.process.wait()

    def close(self):
        self.stop()
        shutil.rmtree(self.folder)

    def url(self, database="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def execute(self, statement):
        import psycopg

        with psycopg.connect(self.url(), autocommit=True) as connection:
            connection.execute(statement)

    def new_database(self, like="/template1"):
        """A copy of the database at the URL `like`, which by default is empty."""
        name = f"store{next(self._names)}"
        self.execute(f"CREATE DATABASE {name} TEMPLATE {like.rsplit('/', 1)[1]}")
        return self.url(name)

    def drop(self, url):
        self.execute(f"DROP DATABASE {url.rsplit('/', 1)[1]} WITH (FORCE)")


class Bouncer:
    """PgBouncer in transaction mode, with one connection to a database that all clients share."""

    def __init__(self, server, url):
        import psycopg

        folder = Path(tempfile.mkdtemp(dir=server.folder))
        (folder / "users").write_text(f'"tester" "{PASSWORD}"\n')
        (folder / "ini").write_text(
            f"[databases]\nshared = host=127.0.0.1 port={server.port} "
            f"dbname={url.rsplit('/', 1)[1]}\n"
            f"[pgbouncer]\nunix_socket_dir = {folder}\nlisten_port = 6432\nauth_type = plain\n"
            f"auth_file = {folder / 'users'}\npool_mode = transaction\ndefault_pool_size = 1\n"
        )
        if server.user:
            shutil.chown(folder, "nobody")
        self.url = f"postgresql://tester:{PASSWORD}@/shared?host={folder}&port=6432"
        with (folder / "log").open("ab") as log:
            command = [pgbouncer(), folder / "ini"]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, **server.user)
        wait_for(self.process, lambda: psycopg.connect(self.url).close(), folder / "log")

    def close(self):
        self.process.kill()
        self.process.wait()


def pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


def wait_for(process, connect, log):
    import psycopg

    deadline = time.monotonic() + 60
    while process.poll() is None and time.monotonic() < deadline:
        try:
            return connect()
        except psycopg.OperationalError:
            time.sleep(0.05)
    process.kill()
    raise RuntimeError(f"{process.args[0]} did not start:\n{log.read_text()}")


def lacking(what):
    required = os.environ.get("PFSASTORE_REQUIRE_POSTGRES") == "1"
    (pytest.fail if required else pytest.skip)(f"{what} is not installed")


@cache
def shared_server():
    server = Server()
    atexit.register(server.close)
    return server


@pytest.fixture(scope="session")
def postgres_server():
    try:
        import psycopg  # noqa: F401
    except ImportError:
        lacking("psycopg")
    if not binaries():
        lacking("PostgreSQL")
    return shared_server()


@pytest.fixture
def postgres_url(postgres_server):
    url = postgres_server.new_database()
    yield url
    postgres_server.drop(url)

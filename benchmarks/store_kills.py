"""200 kills of a writer on each backend. It stops at the first lost or partial change."""

import itertools
import tempfile

from benchmarks.timing import table
from tests import postgres
from tests.store.kills import survive_kills

KILLS = 200
COLUMNS = ["acknowledged changes", "left no store", "left a sound store"]


def rows(folder):
    files = (f"{folder}/{i}.db" for i in itertools.count())
    outcomes = survive_kills(files.__next__, KILLS)
    yield "SQLite", KILLS, *(outcomes[column] for column in COLUMNS)
    if postgres.binaries():
        outcomes = survive_kills(postgres.shared_server().new_database, KILLS)
        yield "PostgreSQL", KILLS, *(outcomes[column] for column in COLUMNS)


def main():
    with tempfile.TemporaryDirectory() as folder:
        table("SIGKILL at random moments", ["backend", "kills", *COLUMNS], rows(folder))


if __name__ == "__main__":
    main()

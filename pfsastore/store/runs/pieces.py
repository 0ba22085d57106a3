"""The data behind a version. Each run stores only the pieces that it adds to its origin's."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any, TypeVar

from sqlalchemy import text

from pfsastore.model.provenance import Piece, Provenance
from pfsastore.store.db.session import Reading, Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs.records import as_provenance
from pfsastore.store.values import Version

if TYPE_CHECKING:
    from pfsastore.model.model import Model

Stored = TypeVar("Stored", "Model", Version)

_COLUMNS = (
    "operation, method, options, seed, package_version, data_digest, data_length, source, details"
)
_fields = attrgetter(*_COLUMNS.split(", "))
_RUN = text(f"SELECT {_COLUMNS} FROM pfsa_runs WHERE id = :run")
_LINE = text(f"""
    WITH RECURSIVE {refs.LINE}
    SELECT {_COLUMNS} FROM line JOIN pfsa_runs r ON r.id = line.run_id ORDER BY line.number DESC
""")
_EVERY_RUN = text(f"""
    SELECT r.model_id, r.first_number, r.id, v.run_id, {_COLUMNS}
    FROM pfsa_runs r
    LEFT JOIN pfsa_versions v ON v.model_id = r.model_id AND v.number = r.base_number
""")
# The pieces of the versions read last, by their digests, which cover all that came before them.
# So a name that is loaded, updated and saved again and again has each of its runs read once.
_recent: deque[tuple[str, list[dict[str, Any]]]] = deque(maxlen=64)


def completed(session: Session, found: Stored) -> Stored:
    """A version, or its model, with every piece listed in its provenance."""
    if not _builds_on_origin(found.provenance):
        return found
    pieces = listed(session, refs.resolve(session, Ref.of(found.ref)))
    return replace(found, provenance=Provenance(*_fields(found.provenance)).with_pieces(pieces))


class OnDemand(Provenance):
    """The provenance of a version in a list. It reads the earlier pieces only if they are asked
    for, since a log of n updates would otherwise hold n squared."""

    reading: Reading
    ref: str

    @cached_property
    def pieces(self) -> list[Piece]:
        with self.reading() as session:
            place = refs.resolve(session, Ref.of(self.ref))
            return [Piece(**piece) for piece in listed(session, place)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Provenance, _fields(self)


def on_demand(session: Session, ref: str, made: Provenance) -> Provenance:
    if not _builds_on_origin(made):
        return made
    made = OnDemand(*_fields(made))
    made.reading, made.ref = session.reading, ref
    return made


def stored(session: Session, place: Place) -> Provenance:
    """The provenance in the row of a version's run."""
    return as_provenance(session.rows(_RUN, run=place.run_id)[0])


def listed(session: Session, place: Place) -> list[dict[str, Any]]:
    """Every piece behind a version, oldest first."""
    known = dict(_recent.copy())
    if place.digest in known:
        return known[place.digest]
    contributors, pieces = [], []
    for made in _runs_back(session, place):
        contributors.append(made)
        if not _builds_on_origin(made):
            break
        if (origin := made.details["origin"]["digest"]) in known:
            pieces = list(known[origin])
            break
    for made in reversed(contributors):
        own = made.listed
        if pieces and _names_uncounted_data(made):
            digests = {piece["digest"] for piece in pieces}
            own = [piece | {"counted": False} for piece in own if piece["digest"] not in digests]
        pieces += own
    _recent.append((place.digest, pieces))
    return pieces


def _builds_on_origin(made: Provenance) -> bool:
    if "pieces" in made.details:
        return "earlier_pieces" in made.details
    return "origin" in made.details and made.operation not in ("learn", "split")


def _names_uncounted_data(made: Provenance) -> bool:
    """Format 1 names the data last brought to the model, even if that was only measured against."""
    return "pieces" not in made.details and made.operation in ("reduce", "merge")


def _runs_back(session: Session, start: Place) -> Iterator[Provenance]:
    """The runs from a version back to its root, and on through that root's origin."""
    place: Place | None = start
    seen = set()  # origins can go round in a circle only in a store that was edited by hand
    while place is not None and place not in seen:
        seen.add(place)
        yield (made := stored(session, place))
        for row in session.bulk(_LINE, model=place.model_id, number=place.number)[1:]:
            yield (made := as_provenance(row))
        place = origin_of(session, made)


def origin_of(session: Session, made: Provenance) -> Place | None:
    """The version that a run came from, if this store has it."""
    origin = made.details.get("origin")
    if origin is None:
        return None
    return refs.find_exactly(session, Ref.of(origin["ref"])._replace(digest=origin["digest"]))


class Inheritance:
    """The whole store's runs, with the data that each adds and the runs that take it over."""

    def __init__(self, session: Session) -> None:
        self._keys: dict[int, tuple[int, int]] = {}
        self._children: dict[int, list[int]] = defaultdict(list)
        self._adding: dict[int, Provenance] = {}
        for model, first, run, parent, *row in session.bulk(_EVERY_RUN):
            self._keys[run], made = (model, first), as_provenance(row)
            if not _builds_on_origin(made):
                parent = None
            elif parent is None and (origin := origin_of(session, made)):
                parent = origin.run_id
            if parent is not None:
                self._children[parent].append(run)
            if parent is None or not _names_uncounted_data(made):
                self._adding[run] = made

    def added_by(self, field: str) -> dict[str, list[int]]:
        """The runs that add each `source` or `data_digest` to the counts. Files that were read
        together have one each, and one between them."""
        runs = defaultdict(list)
        for run, made in self._adding.items():
            own = [piece[field.removeprefix("data_")] for piece in made.listed if piece["counted"]]
            for value in {*own, getattr(made, field)} - {None}:
                runs[value].append(run)
        return runs

    def with_descendants(self, runs: Iterable[int]) -> Iterator[tuple[int, int]]:
        """The model and first number of these runs, and of all that build on their counts."""
        waiting, seen = list(runs), set()
        while waiting:
            run = waiting.pop()
            if run not in seen:
                seen.add(run)
                waiting += self._children[run]
                yield self._keys[run]

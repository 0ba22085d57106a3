"""The data behind a version. Each run stores only the pieces that it adds to its origin's."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeVar

from pfsastore.model.provenance import Piece, Provenance
from pfsastore.store.db import Row, Session
from pfsastore.store.db.fields import undamaged
from pfsastore.store.db.session import Reading
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs.records import PROVENANCE, as_provenance, provenance_cells
from pfsastore.store.values import Version

if TYPE_CHECKING:
    from pfsastore.model.model import Model

Stored = TypeVar("Stored", "Model", Version)

_COLUMNS = ", ".join(PROVENANCE)
_RUN = f"SELECT {_COLUMNS} FROM pfsa_runs WHERE id = :run"
_LINE = f"""{refs.WITH_LINE}
    SELECT line.number, line.step, {_COLUMNS} FROM line JOIN pfsa_runs r ON r.id = line.run_id
    ORDER BY line.number DESC
"""
_EVERY_RUN = f"""
    SELECT r.id, v.run_id, {_COLUMNS} FROM pfsa_runs r
    LEFT JOIN pfsa_versions v ON v.model_id = r.model_id AND v.number = r.base_number
"""
# The pieces of the versions read last, by their digests, which cover all that came before them.
# So a name that is loaded, updated and saved again and again has each of its runs read once.
_recent: deque[tuple[str, list[dict[str, Any]]]] = deque(maxlen=64)


def completed(session: Session, found: Stored) -> Stored:
    """A version, or its model, with every piece listed in its provenance."""
    if _is_whole(found.provenance):
        return found
    pieces = listed(session, refs.resolve(session, Ref.of(found.ref)))
    made = Provenance(*provenance_cells(found.provenance))
    return replace(found, provenance=made.with_pieces(pieces))


class OnDemand(Provenance):
    """The provenance of a version in a list. It reads the earlier pieces only if they are asked
    for, since a log of n updates would otherwise hold n squared."""

    reading: Reading
    ref: str

    @cached_property
    def pieces(self) -> list[Piece]:
        with self.reading() as session:
            place = refs.resolve(session, Ref.of(self.ref))
            with undamaged(f"The data of {self.ref}"):
                return [Piece(**piece) for piece in listed(session, place)]

    def __reduce__(self) -> tuple[Any, ...]:
        return Provenance, provenance_cells(self)


def on_demand(session: Session, ref: str, made: Provenance) -> Provenance:
    if _is_whole(made):
        return made
    made = OnDemand(*provenance_cells(made))
    made.reading, made.ref = session.reading, ref
    return made


def stored(session: Session, place: Place) -> Provenance:
    """The provenance in the row of a version's run."""
    return as_provenance(session.bulk(_RUN, run=place.run_id)[0])


def listed(session: Session, place: Place) -> list[dict[str, Any]]:
    """Every piece behind a version, oldest first."""
    known = dict(_recent.copy())
    if place.digest in known:
        return known[place.digest]
    contributors, pieces, whole = [], [], True
    for _, made in runs_back(session, place):
        contributors.append(made)
        if not _builds_on_origin(made):
            break
        if (origin := made.details["origin"]["digest"]) in known:
            pieces = list(known[origin])
            break
    else:  # a root of format 1 whose origin is not here, though it may yet be copied here
        whole = False
    for made in reversed(contributors):
        own = made.listed
        if pieces and _names_uncounted_data(made):
            digests = {piece["digest"] for piece in pieces}
            own = [piece | {"counted": False} for piece in own if piece["digest"] not in digests]
        pieces += own
    if whole:
        _recent.append((place.digest, pieces))
    return pieces


def _is_whole(made: Provenance) -> bool:
    """Whether a run's own row lists the data of each of its versions."""
    return made.operation != "update" and not _builds_on_origin(made)


def _builds_on_origin(made: Provenance) -> bool:
    if "pieces" in made.details:
        return "earlier_pieces" in made.details
    return "origin" in made.details and made.operation not in ("learn", "split")


def _names_uncounted_data(made: Provenance) -> bool:
    """Format 1 names the data last brought to the model, even if that was only measured against."""
    return "pieces" not in made.details and made.operation in ("reduce", "merge")


def runs_back(session: Session, start: Place) -> Iterator[tuple[Ref, Provenance]]:
    """The runs from a version back to its root, and on through that root's origin, each with the
    version at which the line leaves it."""
    place: Place | None = start
    seen = set()  # origins can go round in a circle only in a store that was edited by hand
    while place is not None and place not in seen:
        seen.add(place)
        for number, step, *row in _line(session, place):
            ref, made = Ref(place.name, number), as_provenance(row)
            yield ref, made if step else _of_root(session, refs.resolve(session, ref), made)
        place = origin_of(session, made.details)


def _line(session: Session, place: Place) -> Iterator[Row]:
    """The version's own run is often enough, so it is read before the rest."""
    yield place.number, place.step, *session.bulk(_RUN, run=place.run_id)[0]
    yield from session.bulk(_LINE, model=place.model_id, number=place.number)[1:]


def _of_root(session: Session, root: Place, made: Provenance) -> Provenance:
    """The provenance of a run, as it holds for the version with which the run begins."""
    second = refs.find(session, root.name, root.number + 1)
    if second is not None and second.run_id == root.run_id:
        return _before_update(made) if made.operation == "update" else made
    if "pieces" in made.details or (origin := origin_of(session, made.details)) is None:
        return made
    # Format 1 gave a copy the operation and data of its origin, as if that had been done twice.
    from pfsastore.store.runs import loading

    if loading.load_machine(session, root) != loading.load_machine(session, origin):
        return made
    details = {"origin": made.details["origin"], "calls": [], "pieces": [], "earlier_pieces": 0}
    return replace(made, details=details)


def _before_update(made: Provenance) -> Provenance:
    """An update that is saved as a root begins with a version that has not counted its data."""
    calls, own = made.details.get("calls"), made.listed
    kept = len(own) - (len(calls[-1]["data"]) if calls else 1)
    details = {**made.details, "pieces": own[:kept] + [p | {"counted": False} for p in own[kept:]]}
    if _builds_on_origin(made):
        details.setdefault("earlier_pieces", 0)
    return replace(made, details=details)


def origin_of(session: Session, details: Mapping[str, Any]) -> Place | None:
    """The version that a run with these `details` came from, if this store has it."""
    origin = details.get("origin")
    return None if origin is None else refs.find_exactly(session, origin["ref"], origin["digest"])


def holders(
    session: Session, field: str, passing: Callable[[Iterable[str]], Iterable[str]]
) -> set[int]:
    """The runs whose counts hold a piece with a `source` or `data_digest` that is among those
    `passing`. Files that were read together have one each, and one between them."""
    added_by, children = defaultdict(list), defaultdict(list)
    for run, parent, *row in session.bulk(_EVERY_RUN):
        if not _builds_on_origin(made := as_provenance(row)):
            parent = None
        elif parent is None and (origin := origin_of(session, made.details)):
            parent = origin.run_id
        children[parent].append(run)
        if parent is None or not _names_uncounted_data(made):
            own = [piece[field.removeprefix("data_")] for piece in made.listed if piece["counted"]]
            for value in filter(None, {*own, getattr(made, field)} if own else ()):
                added_by[value].append(run)
    found = [run for value in passing(added_by) for run in added_by[value]]
    for run in found:
        found += children.pop(run, ())
    return set(found)

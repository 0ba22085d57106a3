"""Bring a stored line of history, and the user's data, to the algorithm that reverts a step."""

import os
from collections.abc import Iterator, Sized
from contextlib import suppress
from typing import Any

from pfsastore.data.dataset import Dataset
from pfsastore.errors import PfsaError
from pfsastore.learning.revert.replay import Entry
from pfsastore.learning.revert.reverting import Supply, revert
from pfsastore.lineage.run import Run
from pfsastore.model.model import Model
from pfsastore.model.provenance import Piece
from pfsastore.store.audit.training_data import Given
from pfsastore.store.db import Session
from pfsastore.store.registry import refs
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import loading, pieces


def reverted(session: Session, head: Place, number: int, supply: Supply) -> Run:
    """The run that undoes version `number` at the version `head`."""
    model = pieces.completed(session, loading.load(session, head))
    return revert(model, _line_back(session, head), number, supply)


def _line_back(session: Session, head: Place) -> Iterator[Entry]:
    place: Place | None = head
    while place is not None:
        run = loading.load_run(session, place)
        own = int(run.base is not None)  # a continuation's step 0 is no version of its own
        for k in range(place.step, own - 1, -1):
            yield Entry(place.number - place.step + k, run, k)
        place = run.base and refs.find_exactly(session, *run.base)


def supplied(data: Any, wanted: list[Piece], model: Model) -> dict[str, Dataset]:
    """The pieces that are in `data`, which may also be a list with an item for each."""
    found = {}
    if isinstance(data, list | tuple) and all(map(_is_data, data)):
        found = Given(*data).pieces(wanted, model)
    if data is not None and len(found) < len(wanted):
        with suppress(*[PfsaError] if found else []):
            found |= Given(data).pieces(wanted, model)
    return found


def _is_data(item: Any) -> bool:
    return isinstance(item, os.PathLike) or (isinstance(item, Sized) and len(item) > 1)

"""Bring a stored line of history to the algorithm that reverts one of its steps."""

from collections.abc import Iterator

from pfsastore.learning.revert.replay import Entry
from pfsastore.learning.revert.reverting import Supply, revert
from pfsastore.lineage.run import Run
from pfsastore.store.db.session import Session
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
        place = run.base and refs.resolve(session, refs.Ref.of(run.base.ref))

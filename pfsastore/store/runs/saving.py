"""Where a run goes in a name's history."""

from collections.abc import Mapping

from sqlalchemy import bindparam, select

from pfsastore.errors import StoreError
from pfsastore.lineage.run import Run
from pfsastore.store.db import fields
from pfsastore.store.db.schema import runs
from pfsastore.store.registry import refs
from pfsastore.store.registry.editor import Editor
from pfsastore.store.registry.refs import Place, Ref
from pfsastore.store.runs import loading, packing, records
from pfsastore.store.runs.records import Record

_BY_KEY = select(runs.c.last_number).where(
    runs.c.model_id == bindparam("model"), runs.c.save_key == bindparam("key")
)
_SAME_TASK = ("operation", "method", "options", "seed", "data_digest", "symbolizer", "mode")


def save(
    editor: Editor, run: Run, record: Record, tags: Mapping[str, str | None], note: str | None
) -> int:
    """Store a packed run, and return the number of its result."""
    if (repeated := _saved_before(editor, run, record)) is not None:
        return repeated
    base, entry = _base(editor, run), editor.entry
    if base is not None and len(run) == 1:
        number = base.number
    else:
        record = packing.with_origin(record, run) if base is None else record
        first = entry.last_number + 1
        record = packing.sealed(record, entry.name, first, base, editor.author, editor.time)
        editor.saved(record)
        number = record.header.last_number
    if tags:
        editor.tag(number, tags)
    if note:
        editor.note(number, note)
    return number


def _saved_before(editor: Editor, run: Run, record: Record) -> int | None:
    """The result of an earlier save with this key. It must have been the same task."""
    session, key = editor.session, record.header.save_key
    row = None if key is None else session.first(_BY_KEY, model=editor.model, key=key)
    if row is None:
        return None
    place = refs.resolve(session, Ref(editor.entry.name, row[0], None, ""))
    earlier = records.read_header(session, place.run_id)
    # A repeated update starts from its own first result, so it is known by its data alone.
    if any(getattr(earlier, name) != getattr(record.header, name) for name in _SAME_TASK) or (
        earlier.operation != "update" and loading.load(session, place).machine != run.machine
    ):
        raise StoreError(
            f"The key {key!r} was used for a different run, saved as {place.ref}.",
            "Give each run a key of its own.",
        )
    return place.number


def _base(editor: Editor, run: Run) -> Place | None:
    """The version of this name that the run continues, if any."""
    if run.base is None:
        return None
    ref = Ref.of(run.base.ref)
    if ref.name != editor.entry.name or ref.number is None:
        return None
    place = refs.find(editor.session, ref.name, editor.model, ref.number)
    if place is None or place.digest != run.base.digest:
        return None
    # `dataclasses.replace` can give a model other content and leave it its ref and digest.
    stored, model = loading.load(editor.session, place), run.model
    if (stored.symbolizer, stored.mode) != (model.symbolizer, model.mode):
        return None
    if len(run) == 1 and (
        stored.machine != model.machine
        or fields.encode(stored.calibration) != fields.encode(model.calibration)
    ):
        return None
    return place if loading.is_copy(run[0], stored.machine) else None

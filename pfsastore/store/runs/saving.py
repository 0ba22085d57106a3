"""Where a run goes in a name's history."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace

from pfsastore.errors import StoreError, option
from pfsastore.lineage.run import Base, Run, fingerprint
from pfsastore.model.provenance import Provenance
from pfsastore.store.db import fields
from pfsastore.store.registry import refs
from pfsastore.store.registry.editor import Editor
from pfsastore.store.registry.refs import Place
from pfsastore.store.runs import layers, loading, measures, packing, pieces, records
from pfsastore.store.runs.records import Record
from pfsastore.store.values import ConflictError, DamagedError

_BY_KEY = "SELECT last_number FROM pfsa_runs WHERE model_id = :model AND save_key = :key"
_SAME_TASK = ("operation", "method", "options", "seed", "data_digest", "symbolizer", "mode")


def save(editor: Editor, run: Run, record: Record, branch: bool = False) -> int:
    """Store a packed run, and return the number of its result."""
    base, entry = _base(editor, run), editor.entry
    if base is not None and len(run) == 1:
        return base.number
    if run.model.from_head and not branch:
        _refuse_to_drop_data(editor, run, base)
    if len(record.banks) == 1 and entry.head is not None:
        with suppress(DamagedError):  # then the bank is stored whole
            if earlier := loading.load_layers(editor.session, base or editor.place()):
                stack = layers.stacked(earlier, *record.layers.values())
                record = packing.with_layers(record, stack)
    made = _without_stored_pieces(editor, run.provenance, base)
    details = fields.as_json("The run's details", made.details)
    header = {"author": editor.author, "created": editor.time, "details": details}
    record = packing.sealed(record, entry.name, entry.last_number + 1, base, **header)
    measures.write(editor.session, editor.save(record), len(run) - 1, run.machine)
    return record.header.last_number


def saved_before(editor: Editor, run: Run, record: Record) -> int | None:
    """The result of an earlier save with this key. It must have been the same task."""
    session, key = editor.session, record.header.save_key
    if key is None or (number := session.value(_BY_KEY, model=editor.model, key=key)) is None:
        return None
    place = editor.place(number)
    earlier = records.read_header(session, place.run_id)
    # A repeated update starts from a later version than the first did, so only its data tells.
    update = earlier.operation == "update"
    alike = ("operation", "data_digest") if update else _SAME_TASK
    if any(getattr(earlier, name) != getattr(record.header, name) for name in alike) or (
        not update and loading.load_machine(session, place) != run.machine
    ):
        raise StoreError(
            f"The key {key!r} was used for a different run, saved as {place.ref}.",
            "Give each run a key of its own.",
        )
    if update and _counted(editor, place) - _counted(editor, editor.place()):
        raise ConflictError(
            f"The key {key!r} was saved as {place.ref}, but the head no longer holds that data.",
            f"Roll back to {place.ref}, or add the data again under a new " + option("key") + ".",
        )
    return place.number


def _counted(editor: Editor, place: Place) -> Counter[str]:
    listed = pieces.listed(editor.session, place)
    return Counter(piece["digest"] for piece in listed if piece["counted"])


def _refuse_to_drop_data(editor: Editor, run: Run, base: Place | None) -> None:
    loaded = base or pieces.origin_of(editor.session, run.provenance.details)
    if loaded is None or loaded.model_id != editor.model or loaded.number == editor.entry.head:
        return
    head, kept = editor.place(), _counted(editor, loaded)
    if base is None:  # several runs in memory, the earlier of which may have been saved since
        kept |= Counter(piece.digest for piece in run.provenance.data)
    if _counted(editor, head) - kept:
        raise ConflictError(
            f"The head has gained data since {loaded.ref} was loaded, and is now {head.ref}. "
            "Saving this run would drop that data, so nothing was saved.",
            "Do it again from the head, or leave the data behind with "
            + option("branch", True)
            + ".",
        )


def _without_stored_pieces(editor: Editor, made: Provenance, base: Place | None) -> Provenance:
    """The provenance to store: what it shares with the version before is not stored again."""
    if "pieces" not in made.details:
        return made
    if base and base.step == 0 and pieces.stored(editor.session, base).operation == "update":
        return made  # such a root lacks data that its run lists, so a search must not inherit that
    if base is not None and (earlier := made.details.get("earlier_pieces")):
        shared = len(pieces.stored(editor.session, base).listed)
        return made.with_pieces(made.listed[shared:], earlier + shared)
    listed, calls = made.listed, made.details.get("calls", [])
    if base is None:
        if "earlier_pieces" in made.details:
            raise StoreError("The provenance lists only some of its data.", "Export it again.")
        # A model that is updated in memory and saved each time: every save is a new root.
        if len(calls) < 2 or editor.entry.head != editor.entry.last_number:
            return made
        base = editor.place()
        head = fingerprint(loading.load_machine(editor.session, base))
        since = [i for i, call in enumerate(calls) if call["start"] == head]
        if not since:
            return made
        calls = calls[since[-1] :]
    before = pieces.listed(editor.session, base)
    if listed[: len(before)] != before:
        return made
    details = {**made.details, "origin": Base(base.ref, base.digest)._asdict(), "calls": calls}
    return replace(made, details=details).with_pieces(listed[len(before) :], len(before))


def _base(editor: Editor, run: Run) -> Place | None:
    """The version of this name that the run continues, if any."""
    place = None if run.base is None else refs.find_exactly(editor.session, *run.base)
    if place is None or place.model_id != editor.model:
        return None
    # `dataclasses.replace` can give a model other content and leave it its ref and digest.
    stored, model = loading.load(editor.session, place), run.model
    kept = (
        model.symbolizer.extends(stored.symbolizer) if model.symbolizer else not stored.symbolizer
    )
    if not kept or stored.mode != model.mode:
        return None
    if len(run) == 1 and (
        stored.machine != model.machine
        or stored.bank != model.bank
        or fields.encode(stored.calibration) != fields.encode(model.calibration)
    ):
        return None
    return place if loading.is_copy(run[0], stored.machine) else None

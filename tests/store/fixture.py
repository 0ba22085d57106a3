"""`python -m tests.store.fixture` writes all the fixtures of the current format."""

import json
from pathlib import Path

import pfsastore as ps
from pfsastore.store.db import schema
from tests.store.histories import populate

FOLDER = Path(__file__).parent / "formats"


def _three_values(symbolizer):
    return symbolizer.transform([0.1, 0.7, 0.9]).tolist()


def contents(store, symbols_of=_three_values):
    """What a user gets from each version, as JSON values."""
    versions = store.search("version > 0", archived=True)
    return {v.ref: _seen(v, store.load(v), symbols_of) for v in versions}


def _seen(version, model, symbols_of):
    machine = model.machine
    bank = {name: one.machine.counts.sum(axis=0).tolist() for name, one in model.bank.items()}
    return ({"bank": bank} if bank else {}) | {
        "digest": version.digest,
        "op": version.op,
        "parent": version.parent,
        "registry": [
            version.tags,
            list(version.aliases),
            version.note,
            version.is_head,
            version.archived,
        ],
        "mode": model.mode,
        "alphabet": repr(machine.alphabet),
        "states": repr([machine.state_ids, machine.stored_labels, machine.contexts]),
        "delta": machine.delta.tolist(),
        "morph": machine.morph.tolist(),
        "counts": None if machine.counts is None else machine.counts.tolist(),
        "symbols": model.symbolizer and symbols_of(model.symbolizer),
    }


def main():
    path = FOLDER / f"{schema.REVISION}.sqlite"
    path.unlink(missing_ok=True)
    with ps.open(path, author="fixture") as store:
        populate(store)
        held = {"checkpoint": store.checkpoint(), "versions": contents(store)}
    path.with_suffix(".json").write_text(json.dumps(held) + "\n")


if __name__ == "__main__":
    from tests.store import every_kind

    main()
    every_kind.main(schema.REVISION)

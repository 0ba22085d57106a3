"""Whether a challenger has earned an alias: the checks before the test, and its evidence."""

from typing import Any

from pfsastore.errors import DataError, OptionError, option
from pfsastore.formats.read.reading import read
from pfsastore.learning.continuation import Evidence
from pfsastore.model import recognition
from pfsastore.model.comparison import comparable
from pfsastore.model.gain import BATCHES, FEWEST_SYMBOLS, gain
from pfsastore.model.model import Model
from pfsastore.store.audit.training_data import paths_in

_ROUNDING = 1e-12  # bits; the same model with its states in another order may seem to gain this


def held_out(data: Any, challenger: Model) -> Any:
    """Paths are read as for the challenger."""
    paths = paths_in(data)
    return read(paths, like=challenger) if paths else data


def tested(challenger: Model, holder: Model, data: Any, confidence: float) -> tuple[bool, Any]:
    """Whether the challenger wins, and the evidence, as the JSON values that an event keeps."""
    _refuse_other_symbols(challenger, holder)
    pieces = Evidence.of(challenger, data).pieces
    for model in challenger, holder:
        _refuse_training_data(model, data)
    found = gain(challenger, holder, data, confidence)
    if found.interval is None:
        raise DataError(
            "The data is too short to tell two models apart.",
            f"Give at least {FEWEST_SYMBOLS} symbols of a stream, or {BATCHES} traces.",
        )
    return bool(found.interval[0] > _ROUNDING), {
        "gain": found.bits,
        "interval": list(found.interval),
        "confidence": confidence,
        "symbols": found.symbols,
        "data": [piece._replace(counted=False)._asdict() for piece in pieces],
    }


def _refuse_other_symbols(challenger: Model, holder: Model) -> None:
    """A challenger may know more symbols: the holder is then charged little for those it lacks."""
    known = set(challenger.machine.alphabet)
    lacking = [symbol for symbol in holder.machine.alphabet if symbol not in known]
    if not comparable(challenger, holder):
        why = "their symbolizers or modes differ"
    elif lacking:
        why = f"the first lacks the symbol {lacking[0]!r}"
    else:
        return
    raise OptionError(
        f"The losses of {challenger.ref} and {holder.ref} cannot be compared: {why}.",
        "Learn the challenger again, giving " + option("like") + f" the model {holder.ref}.",
    )


def _refuse_training_data(model: Model, data: Any) -> None:
    pieces = model.provenance.data
    for dataset in recognition.readings(data):
        # A few new values, such as one common trace, can equal a small update by chance.
        beyond_chance = min(FEWEST_SYMBOLS, max(len(dataset.values), 1))
        found = [piece for piece, _ in recognition.find(dataset, pieces)]
        found += recognition.at_either_end(
            dataset, [p for p in pieces if p.length >= beyond_chance]
        )
        if sum(p.length for p in found) >= beyond_chance or any(p.source for p in found):
            raise DataError(
                f"{model.ref} was trained on this data: {found[0]}.",
                "Give data that neither model has seen.",
            )

"""`ps.learn`: from any data to a run."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pfsastore import limits
from pfsastore.arrays import spans
from pfsastore.automaton.machine import Machine
from pfsastore.data import coding
from pfsastore.data.alphabet import END, Alphabet, as_alphabet, in_order
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset, with_rows_of_codes
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError, OptionError, option
from pfsastore.learning.bank import learn_bank
from pfsastore.learning.methods import catalog
from pfsastore.lineage.run import Run, call, descent, outcome
from pfsastore.model.anomaly.calibration import calibrate
from pfsastore.model.encoding import describe_signal, in_channel_order, own_symbols, respelled
from pfsastore.model.forecast.levels import measure_levels
from pfsastore.model.model import Model, as_model
from pfsastore.model.provenance import Piece, Provenance
from pfsastore.model.recognition import pieces_of
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.kinds import default_symbolizer
from pfsastore.threads import as_executor

_LONGEST_NAME = 200  # characters: a longer string is a text, not the name of an event


def learn(
    data: Any,
    method: str | None = None,
    *,
    symbolizer: Symbolizer | None = None,
    alphabet: Iterable[Any] | None = None,
    traces: bool | None = None,
    like: Model | Machine | Run | None = None,
    bank: bool | None = None,
    seed: int | None = None,
    executor: Any = None,
    **options: Any,
) -> Run:
    """Learn a model, and return it with every step that led to it.

    `method` is `auto` unless named, and `options` are that method's. `data` of floats is a signal,
    which `symbolizer` turns into symbols; an unfitted one is fitted first. `alphabet` says that the
    data is symbols, and lists them. With `traces`, each sequence has a start and an end. `like`
    takes the symbolizer, symbols, mode, method, options and seed of another model. `bank` says
    whether to learn the bank of a signal too; unless told, it is learnt when no symbolizer is
    named, or `like` has one. `seed` decides anything random, and is 0 unless told. An `executor`,
    or a Dask client, counts a long series in shards.

    >>> learn("abc" * 100).machine.n_states
    3
    """
    asked = {"symbolizer": _state_of(symbolizer), "like": like is not None, "bank": bank}
    pattern = None if like is None else as_model(like)
    if pattern is not None:
        method, options = _method_like(pattern, method, options)
        traces = pattern.machine.traces if traces is None else traces
        seed = pattern.provenance.seed if seed is None else seed
    seed = limits.whole("seed", 0 if seed is None else seed)
    method = catalog.DEFAULT if method is None else method
    entry, options = catalog.method(method), catalog.resolved(method, options)
    closed = None if alphabet is None else as_alphabet(alphabet)
    training = _training(data, symbolizer, closed, traces, pattern, entry, seed)
    symbols, symbolizer = training.symbols, training.symbolizer
    mode = "traces" if symbols.traces else entry.mode
    symbols = symbols.without_repeats() if mode == "jumps" else symbols
    if bank is None:
        bank = asked["symbolizer"] is None and (pattern is None or bool(pattern.bank))
    elif bank and (symbolizer is None or symbols.traces):
        raise OptionError(
            "A bank is learnt from a signal, not from symbols or traces.",
            "Leave out " + option("bank") + ".",
        )

    symbols = replace(symbols, executor=as_executor(executor))
    recorder = entry.learn(symbols, **options)
    recorder.measure(symbols)
    members = {}
    if bank and symbolizer is not None and not symbols.traces:
        members = learn_bank(training.dataset, {} if pattern is None else pattern.bank)

    arguments = {**asked, "method": method, "traces": symbols.traces, "seed": seed, **options}
    if closed is not None or (pattern is not None and symbolizer is None):
        arguments["alphabet"] = [s for s in symbols.alphabet if s is not END]
    origin = {} if pattern is None else descent(pattern)
    calls = [call("learn", arguments, training.pieces, None)]
    result = outcome(recorder.machine, recorder.steps[-1])
    provenance = Provenance(
        operation="learn",
        method=method,
        options=options,
        seed=seed,
        data_digest=training.digest,
        data_length=len(training.dataset.values),
        source=training.dataset.source,
        details={**recorder.details, **origin, "calls": calls, **result},
    ).with_pieces(piece._asdict() for piece in training.pieces)
    model = Model(recorder.machine, symbolizer, mode=mode, bank=members, provenance=provenance)
    return recorder.run(calibrated(model, training.dataset, symbols))


class Training(NamedTuple):
    """The data to learn from, with the fitted symbolizer that gave its symbols, if any."""

    dataset: Dataset
    symbolizer: Symbolizer | None
    symbols: Symbols
    digest: str
    pieces: list[Piece]


def _training(
    data: Any,
    symbolizer: Symbolizer | None,
    alphabet: Alphabet | None,
    traces: bool | None,
    like: Model | None,
    method: catalog.Method,
    seed: int,
) -> Training:
    if like is not None and symbolizer is None:
        symbolizer = like.symbolizer
    given = as_dataset(data, traces=bool(traces) and symbolizer is None)
    told = alphabet is not None or like is not None
    if symbolizer is None:
        given = with_rows_of_codes(given, told)
    dataset = given
    if like is not None and symbolizer is not None and symbolizer is like.symbolizer:
        dataset = in_channel_order(like, given)
    traces = dataset.traces if traces is None else traces
    if not len(dataset.values) and not (traces and dataset.bounds is not None and len(dataset)):
        raise DataError("The data is empty.", "Give at least one symbol or sample.")
    if symbolizer is None and not told and dataset.is_signal:
        symbolizer = default_symbolizer(dataset, method.symbolizer, seed)
    if symbolizer is not None and not symbolizer.fitted:
        symbolizer = symbolizer.fit(dataset)

    symbols = own_symbols(dataset, symbolizer, traces)
    digest = coding.digest(given, None if symbolizer else symbols)
    if alphabet is not None:
        symbols = _in_alphabet(symbols, dataset, alphabet, closed=True)
    elif like is not None and symbolizer is None:
        symbols = _in_alphabet(symbols, dataset, like.machine.alphabet, closed=False)
    elif symbolizer is None and not traces:
        _refuse_ambiguous(symbols)
    refuse_empty(symbols)
    pieces = pieces_of(given, digest, symbolizer is not None, traces)
    return Training(dataset, symbolizer, symbols, digest, pieces)


def calibrated(model: Model, dataset: Dataset, symbols: Symbols) -> Model:
    """The model with what anomalies and forecasts need to know of its training data."""
    measured = calibrate(model, dataset, symbols) | measure_levels(model, dataset)
    signal = {} if model.symbolizer is None else describe_signal(dataset)
    return replace(model, calibration=measured | signal)


def _method_like(model: Model, method: str | None, given: dict[str, Any]) -> tuple[str | None, Any]:
    own = model.provenance.method
    if own not in catalog.METHODS or method not in (None, own):
        return method, given
    known = catalog.defaults(own)
    inherited = {name: value for name, value in model.provenance.options.items() if name in known}
    return own, inherited | {name: value for name, value in given.items() if value is not None}


def _state_of(symbolizer: Symbolizer | None) -> str | None:
    """How the symbolizer was given. The model keeps the rest of what `reproduce` needs of it."""
    if symbolizer is None:
        return None
    if not isinstance(symbolizer, Symbolizer):
        raise OptionError(f"{symbolizer!r} is no symbolizer.", "Give one such as ps.Quantile(4).")
    return "fitted" if symbolizer.fitted else "unfitted"


def _in_alphabet(symbols: Symbols, dataset: Dataset, alphabet: Alphabet, closed: bool) -> Symbols:
    """The symbols in a given alphabet, which grows to hold them unless it is `closed`."""
    alphabet = (*(s for s in alphabet if s is not END), *[END] * symbols.traces)
    symbols = respelled(symbols, dataset, alphabet)
    others = in_order(set(symbols.alphabet) - set(alphabet))
    if others and closed:
        raise DataError(
            f"The data has the symbol {others[0]!r}, which the alphabet lacks.",
            "Add it to " + option("alphabet") + ", or leave that option out.",
        )
    return symbols.recoded(in_order(alphabet + others) if others else alphabet)


def _refuse_ambiguous(symbols: Symbols) -> None:
    alphabet = symbols.alphabet
    if len(alphabet) > limits.MAX_PLAIN_INTEGERS and all(isinstance(s, int) for s in alphabet):
        raise coding.ambiguous_integers()
    if len(alphabet) == len(symbols) and any(len(str(s)) > _LONGEST_NAME for s in alphabet):
        raise DataError(
            "The data is a list of long strings, each of which would be one symbol.",
            "For several sequences of characters, pass [list(text) for text in data].",
        )


def refuse_empty(symbols: Symbols) -> None:
    # In short spans, because the first nearly always settles it.
    if not any(np.max(symbols.codes[a:b]) >= 0 for a, b in spans(len(symbols), 1 << 14)):
        raise DataError(
            "The data gives no symbols.",
            "Its values are all missing, or it is shorter than the symbolizer's window.",
        )

"""From raw data to the codes of one model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pfsastore.data import coding
from pfsastore.data.alphabet import END, Alphabet, are_characters
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset, with_rows_of_codes
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError
from pfsastore.symbolize.base import Symbolizer

if TYPE_CHECKING:
    from pfsastore.model.model import Model


def describe_signal(dataset: Dataset) -> dict[str, Any]:
    """The part of a calibration by which a model of this signal knows its own kind of data."""
    return {"signal": {"channels": _names(dataset), "whole": dataset.values.dtype.kind != "f"}}


def dataset_for(model: Model, data: Any, sequences: bool = False) -> Dataset:
    """`data` as this model reads it. `sequences` says that a list holds several."""
    if model.symbolizer is None:
        dataset = as_dataset(data, traces=_strings_are_sequences(model, data, sequences))
        dataset = with_rows_of_codes(dataset, told=True)
    else:
        dataset = in_channel_order(model, as_dataset(data))
        _refuse_own_symbols(model, dataset, model.symbolizer.n_symbols)
    if model.machine.traces and isinstance(data, list | tuple) and not data:
        raise DataError("The data holds no traces.", "One empty trace is [[]].")
    return dataset


def _strings_are_sequences(model: Model, data: Any, expected: bool) -> bool:
    """A string in a list is one symbol, unless the model's symbols are characters."""
    alphabet = model.machine.alphabet
    if not are_characters(symbol for symbol in alphabet if isinstance(symbol, str)):
        return False
    if expected or model.machine.traces:
        return True
    if not isinstance(data, list | tuple) or not data or not isinstance(data[0], str):
        return False
    texts, known = {item for item in data if isinstance(item, str)}, set(alphabet)
    words = sorted(text for text in texts if len(text) > 1 and not known.isdisjoint(text))
    if words and not any(len(text) == 1 for text in texts):
        return True
    for word in filter(known.issuperset, words):
        raise DataError(
            f"{word!r} could be a sequence of the model's symbols, or one new symbol.",
            "For sequences pass [list(text) for text in data], and for symbols [data].",
        )
    return False


def _names(dataset: Dataset) -> list[str] | None:
    """The names of the channels, unless they are only their positions."""
    names = list(dataset.channels or ())
    return None if all(name.isdecimal() for name in names) else names


def in_channel_order(model: Model, dataset: Dataset) -> Dataset:
    """The model's channels, by name where both sides have names, and else by position.

    A lone channel is taken under any name, since recordings often number theirs.
    """
    wanted, given = model.calibration.get("signal", {}).get("channels"), _names(dataset)
    if not wanted or not given or wanted == given or len(wanted) == len(given) == 1:
        return dataset
    for name in wanted:
        if given.count(name) != 1 or wanted.count(name) != 1:
            raise DataError(
                f"The model's channels are {', '.join(map(repr, wanted))}, and the data has "
                f"{'several' if name in given else 'none'} named {name!r}.",
                "Rename the columns, or pass a plain array to match them by position.",
            )
    places = [given.index(name) for name in wanted]
    values = dataset.values[:, places if len(places) > 1 else places[0]]
    return replace(dataset, values=values, channels=tuple(wanted))


def _refuse_own_symbols(model: Model, dataset: Dataset, n_symbols: int) -> None:
    """A symbolizer would take its own symbols for a signal, and the result would mean nothing."""
    values, learnt_from = dataset.values, model.calibration.get("signal")
    if learnt_from is None or learnt_from["whole"] or values.dtype.kind not in "iu":
        return
    if values.ndim == 1 and len(values) and 0 <= values.min() < values.max() < n_symbols:
        raise DataError(
            f"The values are all whole numbers from 0 to {n_symbols - 1}, so they could be the "
            "model's symbols or a signal.",
            "For a signal pass floats. For symbols use ps.Model(model.machine).",
        )


def own_symbols(dataset: Dataset, symbolizer: Symbolizer | None, traces: bool) -> Symbols:
    """The data in its own alphabet, or in the symbolizer's."""
    if symbolizer is None:
        return coding.to_symbols(dataset, traces)
    return symbolizer.symbols(dataset, traces)


def respelled(symbols: Symbols, dataset: Dataset, alphabet: Alphabet) -> Symbols:
    """A file does not say whether 1 is a number or text, so its symbols match by spelling."""
    known, by_spelling = set(alphabet), {str(symbol): symbol for symbol in alphabet}
    matched = tuple(s if s in known else by_spelling.get(str(s), s) for s in symbols.alphabet)
    if dataset.source is not None:
        return replace(symbols, alphabet=matched)
    if (
        known.issuperset(matched)
        and known & set(symbols.alphabet) <= {END}
        and matched != symbols.alphabet
    ):
        raise DataError(
            f"The data has the symbol {symbols.alphabet[0]!r} where the model has {matched[0]!r}.",
            "Symbols keep their type: convert the data.",
        )
    return symbols


def as_seen_by(model: Model, dataset: Dataset, symbols: Symbols) -> Symbols:
    if model.mode == "jumps":
        symbols = symbols.without_repeats()
    return respelled(symbols, dataset, model.machine.alphabet)


def symbols_for(model: Model, dataset: Dataset) -> Symbols:
    """The symbols that this model sees in the data, still in the data's own alphabet."""
    symbols = own_symbols(dataset, model.symbolizer, model.machine.traces)
    return as_seen_by(model, dataset, symbols)


def encode(model: Model, data: Any, sequences: bool = False) -> Symbols:
    """`data` in the codes of the model's alphabet, with UNKNOWN for any other symbol."""
    return symbols_for(model, dataset_for(model, data, sequences)).recoded(model.machine.alphabet)

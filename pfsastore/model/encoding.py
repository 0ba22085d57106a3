"""From raw data to the codes of one model."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pfsastore.data import coding
from pfsastore.data.alphabet import END, Alphabet
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import Symbols
from pfsastore.errors import DataError
from pfsastore.symbolize.base import Symbolizer

if TYPE_CHECKING:
    from pfsastore.model.model import Model


def dataset_for(model: Model, data: Any, sequences: bool = False) -> Dataset:
    """`data` as this model reads it. `sequences` says that a list holds several.

    Where sequences are expected and the symbols are single characters, each string of a list is a
    sequence. Otherwise a string in a list is one symbol.
    """
    characters = all(len(s) == 1 for s in model.machine.alphabet if isinstance(s, str))
    several = (sequences or model.mode == "traces") and characters and model.symbolizer is None
    dataset = as_dataset(data, traces=several)
    if model.mode == "traces" and isinstance(data, list | tuple) and not data:
        raise DataError("The data holds no traces.", "One empty trace is [[]].")
    return dataset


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
    symbols = own_symbols(dataset, model.symbolizer, model.mode == "traces")
    return as_seen_by(model, dataset, symbols)


def encode(model: Model, data: Any, sequences: bool = False) -> Symbols:
    """`data` in the codes of the model's alphabet, with UNKNOWN for any other symbol."""
    return symbols_for(model, dataset_for(model, data, sequences)).recoded(model.machine.alphabet)

"""Describe data by its digest, and recognise it later in whatever form it is given."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pfsastore.data import coding
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.errors import DataError, LimitError
from pfsastore.model.provenance import Piece


def pieces_of(dataset: Dataset, digest: str, signal: bool, traces: bool) -> list[Piece]:
    """A piece for each file of a dataset, whose own digest is `digest`."""
    pieces, options = [], dataset.read_options
    if dataset.parts and options and dataset.channels and options.get("column") == ["*"]:
        options = {**options, "column": list(dataset.channels)}  # in the first file's order
    for part in dataset.by_file():
        if part is not dataset:
            digest = coding.digest(part, None if signal else coding.to_symbols(part, traces))
        # A file's name need not be valid Unicode, and is no reason to refuse a save.
        source = part.source and part.source.encode(errors="backslashreplace").decode()
        pieces.append(Piece(digest, len(part.values), source, options))
    return pieces


def readings(data: Any) -> list[Dataset]:
    """The datasets that `data` can stand for. A list of strings is symbols, or it is traces."""
    if isinstance(data, Iterator):
        data = list(data)
    found: list[Dataset] = []
    refusal = None
    for traces in False, True:
        try:
            dataset = as_dataset(data, traces)
        except DataError as error:
            refusal = error
            continue
        if not found or not np.array_equal(dataset.offsets, found[0].offsets):
            found.append(dataset)
    if refusal and not found:
        raise refusal
    return found


def digests(dataset: Dataset) -> Iterator[str]:
    """The digest of the values as a signal, as a stream of symbols, and as traces."""
    if dataset.values.dtype.kind in "biuf":
        yield coding.digest(dataset)
    with suppress(DataError, LimitError):  # values that cannot be symbols
        for traces in False, True:
            yield coding.digest(dataset, coding.to_symbols(dataset, traces))


def matches(dataset: Dataset, pieces: list[Piece]) -> set[str]:
    """The digests of the pieces that a dataset holds, however the models read it."""
    wholes = {d for part in {dataset, *dataset.by_file()} for d in digests(part)}
    leading = {d for _, part in find(dataset, pieces) for d in digests(part)}
    return (wholes | leading) & {piece.digest for piece in pieces}


def find(dataset: Dataset, pieces: Iterable[Piece]) -> list[tuple[Piece, Dataset]]:
    """The pieces that a dataset holds, each with its values.

    A piece can be all of the dataset or one of its files. It can also be some of the sequences,
    if those before them are pieces too, as in `[first, second]`.
    """
    by_length = _by_length(pieces)
    if whole := _identified(dataset, by_length):
        return [(whole, dataset)]
    by_file = [found for part in dataset.by_file() for found in _leading(part, by_length)]
    across_files = list(_leading(dataset, by_length)) if dataset.parts else []
    return max(by_file, across_files, key=lambda found: sum(piece.length for piece, _ in found))


def at_either_end(dataset: Dataset, pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The pieces with which a dataset begins or ends, or that are any one of its sequences."""
    by_length, offsets, size = _by_length(pieces), dataset.offsets, len(dataset.values)
    sequences = np.arange(len(offsets) - 1)
    for length in (length for length in by_length if length <= size):
        chosen = [
            *(sequences[:k] for k in np.flatnonzero(offsets == length)),
            *(sequences[k:] for k in np.flatnonzero(offsets == size - length)),
            *np.flatnonzero(np.diff(offsets) == length)[:, None],
        ]
        parts = list(map(dataset.take, chosen))
        for span in slice(length), slice(size - length, size):
            missing = None if dataset.missing is None else dataset.missing[span]
            parts.append(Dataset(dataset.values[span], missing=missing))
        yield from filter(None, (_identified(part, by_length) for part in parts))


def _by_length(pieces: Iterable[Piece]) -> dict[int, dict[str, Piece]]:
    by_length: dict[int, dict[str, Piece]] = {}
    for piece in pieces:
        by_length.setdefault(piece.length, {})[piece.digest] = piece
    return by_length


def _identified(dataset: Dataset, by_length: Mapping[int, Mapping[str, Piece]]) -> Piece | None:
    known = by_length.get(len(dataset.values))
    return next((known[d] for d in digests(dataset) if d in known), None) if known else None


def _leading(
    dataset: Dataset, by_length: Mapping[int, Mapping[str, Piece]]
) -> Iterator[tuple[Piece, Dataset]]:
    offsets, start = dataset.offsets, 0
    while start < len(offsets) - 1:
        for stop in np.flatnonzero(np.isin(offsets - offsets[start], list(by_length)))[::-1]:
            whole = stop - start == len(offsets) - 1
            part = dataset if whole else dataset.take(np.arange(start, stop))
            if stop > start and (piece := _identified(part, by_length)):
                yield piece, part
                start = stop
                break
        else:
            return

"""Which stored versions hold given data in their counts."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from pfsastore.data.dataset import Dataset
from pfsastore.errors import DataError, PfsaError, StoreError
from pfsastore.model import recognition
from pfsastore.model.model import Model
from pfsastore.model.provenance import Piece
from pfsastore.store.values import Version, Versions

Load = Callable[[Any], Model]
_LONGEST_PATH = 4096  # on Linux
# What plain text can mean, for a piece that has no options on record.
_USUAL_OPTIONS: tuple[dict[str, Any], ...] = (
    {},
    {"kind": "signal"},
    {"kind": "symbols"},
    {"traces": True},
)


class Given:
    """Data that a user brings, and files, which are read as the pieces in question were."""

    def __init__(self, *items: Any) -> None:
        self.paths: list[Path] = []
        self._datasets: list[Dataset] = []
        self._texts: list[str] = []
        self._read: dict[str, Dataset | PfsaError] = {}
        self._unread: dict[str, PfsaError] = {}
        for item in items:
            if paths := paths_in(item):
                self.paths += paths
            else:
                self._datasets += recognition.readings(item)
                self._texts += [item] if isinstance(item, str) else []
        for path in self.paths:
            if not path.is_file():
                raise DataError(f"There is no file {path}.", "Check the path.")

    def datasets(self, pieces: Iterable[Piece], model: Callable[[], Model]) -> list[Dataset]:
        """Each dataset that this could be, to the `model` with these pieces."""
        if not self.paths:
            return self._datasets
        pieces, model = list(pieces), cache(model)
        recorded = {repr(piece.read_options): piece.read_options for piece in pieces}.values()
        found = [self._as([p], way) for way in recorded if way is not None for p in self.paths]
        if unrecorded := {piece.source for piece in pieces if piece.read_options is None}:
            known = _sources(
                d for d in found if isinstance(d, Dataset) and recognition.find(d, pieces)
            )
            for path in self.paths:
                is_due = path.name in unrecorded - known
                found += self._somehow([path], pieces, model if is_due else None)
            by_name = {path.name: path for path in self.paths}
            for names in filter(None, map(_read_together, unrecorded)):
                if by_name.keys() >= set(names):
                    found += self._somehow([by_name[name] for name in names], pieces, model)
        return self._datasets + [read for read in found if isinstance(read, Dataset)]

    def pieces(self, wanted: list[Piece], model: Model) -> dict[str, Dataset]:
        """The data of each wanted piece that is here, by its digest, under the piece's own name."""
        self.refuse_if_misspelt(wanted)
        by_digest, found = {piece.digest: piece for piece in wanted}, {}
        for dataset in self.datasets(wanted, lambda: model):
            for candidate in {dataset, *dataset.by_file()}:
                # Most are one whole piece, which is found without going through them all.
                whole = [by_digest[d] for d in recognition.digests(candidate) if d in by_digest]
                for piece, part in recognition.find(candidate, whole or wanted):
                    source, options = piece.source, piece.read_options
                    found[piece.digest] = replace(part, source=source, read_options=options)
        return found

    def _somehow(
        self, paths: list[Path], pieces: list[Piece], model: Callable[[], Model] | None
    ) -> list[Dataset]:
        """For data that did not come from `ps.read`, or was stored in format 1. The `model` is
        given if it names these files, which then have to be read."""
        tried = [self._as(paths, options) for options in _USUAL_OPTIONS]
        tried += [] if model is None else [self._as(paths, {"like": model()})]
        found = [read for read in tried if isinstance(read, Dataset)]
        if isinstance(table := self._as(paths, {"column": "*"}), Dataset):
            found += [guess for guess in _columns(table) if recognition.find(guess, pieces)]
        if not found and isinstance(error := tried[0], PfsaError):
            if model is not None:
                raise _unread(paths[0].name, error)
            self._unread[paths[0].name] = error
        return found

    def refuse_if_unread(self, known: Iterable[str | None]) -> None:
        """A file that could not be read, nor is `known` otherwise, must not pass for unused."""
        for name in self._unread.keys() - set(known):
            raise _unread(name, self._unread[name])

    def _as(self, paths: list[Path], options: Mapping[str, Any]) -> Dataset | PfsaError:
        from pfsastore.formats.read.reading import read

        key = repr((paths, options))
        if key not in self._read:
            try:
                self._read[key] = read(paths, **options)
            except PfsaError as error:  # the file is of another kind than that piece's
                self._read[key] = error
        return self._read[key]

    def refuse_if_misspelt(self, pieces: Sequence[Piece] = ()) -> None:
        """Text that is no piece, and looks like a file's name, is probably a wrong path."""
        for text in self._texts:
            looks_so = len(text) <= _LONGEST_PATH and Path(text).suffix[1:].isalnum()
            if looks_so and not recognition.find(recognition.readings(text)[0], pieces):
                raise DataError(f"There is no file {text}.", "Give symbols as list(text).")


def _unread(name: str, error: PfsaError) -> DataError:
    return DataError(
        f"How to read {name} is not on record. " + error.message,
        "Read it as it was read to learn. " + error.hint,
    )


def paths_in(data: Any) -> list[Path]:
    """The paths that `data` is, one or several. Text is a path only if some such file exists."""
    items = data if isinstance(data, list | tuple) else [data]
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return []
    # `Path.is_file` would raise for text that is too long to be a name.
    exists = any(isinstance(x, os.PathLike) or os.path.isfile(x) for x in set(items))  # noqa: PTH113
    return list(map(Path, items)) if exists else []


def _columns(table: Dataset) -> list[Dataset]:
    """All the channels of a table together, and each alone."""
    columns = table.values.T if table.values.ndim == 2 else ()
    return [table, *(replace(table, values=values, channels=None) for values in columns)]


def _read_together(source: str | None) -> list[str]:
    """Format 1 kept one digest for files that were read together, and joined their names."""
    return source.split(", ") if source and ", " in source else []


def _sources(datasets: Iterable[Dataset]) -> set[str | None]:
    return {part.source for dataset in datasets for part in dataset.by_file()}


def is_counted(version: Version, data: Any, load: Load) -> bool:
    """Whether all of the data, or of the files, is in the counts."""
    pieces, given = version.provenance.data, Given(data)
    if not pieces:
        raise StoreError(f"{version.ref} records no data.", "It was given, not learnt.")
    if len({path.name for path in given.paths}) < len(given.paths):  # below, a name is a file
        return all(is_counted(version, path, load) for path in given.paths)
    given.refuse_if_misspelt(pieces)
    counted, datasets = [], given.datasets(pieces, partial(load, version))
    given.refuse_if_unread(_sources(datasets))
    for dataset in datasets:
        found = recognition.find(dataset, pieces)
        if found and sum(piece.length for piece, _ in found) == len(dataset.values):
            counted += [part.source for part in dataset.by_file()]
    return bool(counted) and {path.name for path in given.paths} <= set(counted)


def trained_on(versions: list[Version], data: Any, load: Load) -> list[Version]:
    """Those of the versions that have any of the data in their counts."""
    given = Given(data)
    held = {version: version.provenance.data for version in versions}
    every = [piece for pieces in held.values() for piece in pieces]
    given.refuse_if_misspelt(every)
    datasets = {
        dataset
        for version, pieces in held.items()
        for dataset in given.datasets(pieces, partial(load, version))
    }
    listed = {n for p in every if p.read_options is None for n in _read_together(p.source)}
    given.refuse_if_unread(_sources(datasets) | listed)
    digests = {digest for dataset in datasets for digest in recognition.matches(dataset, every)}
    names = _sources(datasets) | {path.name for path in given.paths}

    def is_given(piece: Piece) -> bool:
        by_name = piece.read_options is None and names.intersection(_read_together(piece.source))
        return piece.digest in digests or bool(by_name)

    found = [version for version, pieces in held.items() if any(map(is_given, pieces))]
    return Versions(sorted(found, key=lambda version: (version.name, version.number)))

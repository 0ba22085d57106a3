"""Which stored versions hold given data in their counts."""

import json
import os
from collections.abc import Callable, Iterable
from functools import cached_property, partial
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


class Given:
    """Data that a user brings, or a file, which is read as each piece in question was."""

    def __init__(self, data: Any) -> None:
        # `Path.is_file` would raise for text that is too long to be a name.
        is_file = isinstance(data, str) and os.path.isfile(data)  # noqa: PTH113
        is_path = is_file or isinstance(data, os.PathLike)
        self.path = Path(data) if is_path else None
        self.data = data
        self._read: dict[str, list[Dataset] | PfsaError] = {}
        if self.path is not None and not self.path.is_file():
            raise DataError(f"There is no file {self.path}.", "Check the path.")

    @cached_property
    def _readings(self) -> list[Dataset]:
        return recognition.readings(self.data)

    def datasets(self, pieces: Iterable[Piece], model: Callable[[], Model]) -> list[Dataset]:
        """Each dataset that this could be, to a model with these pieces."""
        if self.path is None:
            return self._readings
        found: dict[int, Dataset] = {}
        for piece in pieces:
            read = self._as(piece, model)
            if not isinstance(read, PfsaError):
                found |= {id(dataset): dataset for dataset in read}
            elif piece.read_options is None and piece.source == self.path.name:
                raise DataError(
                    f"How {piece.source} was read for {model().ref} is not recorded. "
                    + read.message,
                    "Read it as you did to learn, and give the result in place of its path.",
                )
        return list(found.values())

    def _as(self, piece: Piece, model: Callable[[], Model]) -> list[Dataset] | PfsaError:
        from pfsastore.formats.read.reading import read

        assert self.path is not None
        options = dict(piece.read_options or {})
        if piece.read_options is None and piece.source == self.path.name:
            key, like = str(model().ref), model()  # format 1, which kept no options
        else:
            key, like = json.dumps(options, sort_keys=True), None
        if key not in self._read:
            try:
                self._read[key] = [read(self.path, like=like, **options)]
            except PfsaError as error:  # the file is of another kind than that piece's
                self._read[key] = error
        return self._read[key]

    def refuse_if_misspelt(self) -> None:
        """Text that matched nothing, and looks like a file's name, is probably a wrong path."""
        text = self.data if self.path is None and isinstance(self.data, str) else ""
        if len(text) <= _LONGEST_PATH and Path(text).suffix[1:].isalnum():
            raise DataError(f"There is no file {text}.", "Give symbols as list(text).")


def is_counted(version: Version, data: Any, load: Load) -> bool:
    pieces, given = version.provenance.data, Given(data)
    if not pieces:
        raise StoreError(f"{version.ref} records no data.", "It was given, not learnt.")
    for dataset in given.datasets(pieces, partial(load, version)):
        found = recognition.find(dataset, pieces)
        if found and sum(piece.length for piece, _ in found) == len(dataset.values):
            return True
    given.refuse_if_misspelt()
    return False


def trained_on(versions: list[Version], data: Any, load: Load) -> list[Version]:
    given = Given(data)
    held = {version: version.provenance.data for version in versions}
    datasets = {
        id(dataset): dataset
        for version, pieces in held.items()
        for dataset in given.datasets(pieces, partial(load, version))
    }
    every = [piece for pieces in held.values() for piece in pieces]
    digests = {d for dataset in datasets.values() for d in recognition.matches(dataset, every)}
    names = {part.source for dataset in datasets.values() for part in dataset.by_file()}
    names.add(given.path and given.path.name)
    found = [
        version
        for version, pieces in held.items()
        if any(piece.digest in digests or _names_one_of(piece, names) for piece in pieces)
    ]
    if not found:
        given.refuse_if_misspelt()
    return Versions(sorted(found, key=lambda version: (version.name, version.number)))


def _names_one_of(piece: Piece, names: set[str | None]) -> bool:
    """Format 1 kept one digest for files that were read together, so only their names can tell."""
    sources = (piece.source or "").split(", ")
    return piece.read_options is None and len(sources) > 1 and not names.isdisjoint(sources)

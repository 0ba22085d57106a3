"""One shape for all data: what `ps.read` returns, and what every other input becomes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pfsastore.arrays import Array, Ints
from pfsastore.errors import DataError
from pfsastore.text import counted


class Part(NamedTuple):
    """One of several files that were read as one: its name, and the span of its sequences."""

    source: str
    start: int
    stop: int


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """One series, or several sequences laid end to end.

    One series has a length and is indexed as its values are. Several sequences have their number
    as length, and an index gives one of them.
    """

    values: Array
    """Shape (n,) or (n, channels). Floats are a signal, with NaN for a missing value. Integers,
    booleans and text are symbols. It may be memory-mapped, and is never written to."""
    bounds: Ints | None = None
    """Where each sequence starts in `values`, and then its length; None for one series."""
    missing: Array | None = None
    """True at each missing symbol; None if there are none, and for floats."""
    traces: bool = False
    times: Array | None = None
    """The time of each value, where the file has it."""
    case_ids: tuple[Any, ...] | None = None
    channels: tuple[str, ...] | None = None
    rate: float | None = None
    """Samples a second, where the file has it."""
    source: str | None = None
    """The file's name, without its folder."""
    notes: tuple[str, ...] = ()
    """What the reader chose and noticed, as sentences for the user."""
    weights: Ints | None = None
    """How often each sequence occurred; None for once each."""
    labels: tuple[str, ...] | None = None
    """The class of each sequence, where the file has it."""
    read_options: Mapping[str, Any] | None = None
    """The keywords, as JSON values, with which `ps.read` gives this data from its file again."""
    parts: tuple[Part, ...] = ()
    """The files, where several were read as one."""

    @property
    def offsets(self) -> Ints:
        """`bounds`, for one series too."""
        return np.array([0, len(self.values)]) if self.bounds is None else self.bounds

    @property
    def is_signal(self) -> bool:
        return self.values.dtype.kind == "f" or self.values.ndim == 2

    def sequences(self) -> Iterator[Array]:
        return (self._part(slice(*span)) for span in pairwise(self.offsets.tolist()))

    def _part(self, index: Any) -> Any:
        if self.missing is None or not self.missing[index].any():
            return self.values[index]
        values = np.asarray(self.values[index], dtype=object)
        return np.where(self.missing[index], np.array(None), values)[()]

    def __len__(self) -> int:
        return len(self.values) if self.bounds is None else len(self.bounds) - 1

    def __getitem__(self, index: Any) -> Any:
        if self.bounds is None:
            return self._part(index)
        chosen = np.arange(len(self))[index] if np.ndim(index) else range(len(self))[index]
        if isinstance(chosen, int):
            return self._part(slice(self.bounds[chosen], self.bounds[chosen + 1]))
        return self.take(np.asarray(chosen, dtype=np.int64))

    def take(self, chosen: Ints) -> "Dataset":
        """The sequences at these positions, with their times, case ids, labels and weights."""
        starts, lengths = self.offsets[chosen], np.diff(self.offsets)[chosen]
        bounds = np.concatenate([[0], np.cumsum(lengths)])
        rows = np.repeat(starts - bounds[:-1], lengths) + np.arange(bounds[-1])
        return Dataset(
            self.values[rows],
            bounds,
            missing=None if self.missing is None else self.missing[rows],
            traces=self.traces,
            times=None if self.times is None else self.times[rows],
            case_ids=None if self.case_ids is None else tuple(self.case_ids[i] for i in chosen),
            channels=self.channels,
            rate=self.rate,
            source=self.source,
            labels=None if self.labels is None else tuple(self.labels[i] for i in chosen),
            weights=None if self.weights is None else self.weights[chosen],
        )

    def by_file(self) -> list["Dataset"]:
        """The data of each file that was read; itself alone unless there were several."""
        return [
            replace(self.take(np.arange(start, stop)), source=name, read_options=self.read_options)
            for name, start, stop in self.parts
        ] or [self]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._part(slice(None))) if self.bounds is None else self.sequences()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if len(self.offsets) != 2:
            raise DataError(f"This is {len(self):,} sequences, not one array.", "Index it first.")
        return np.array(self._part(slice(None)), dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        size = f"{len(self.values):,} {'samples' if self.is_signal else 'symbols'}"
        if self.bounds is not None:
            size += f" in {counted(len(self), 'trace' if self.traces else 'sequence')}"
        return f"<Dataset of {size}{f' from {self.source}' if self.source else ''}>"

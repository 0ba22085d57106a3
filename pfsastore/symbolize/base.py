"""What every symbolizer does, and how one is stored."""

from __future__ import annotations

import copy
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from pfsastore import limits, progress
from pfsastore.arrays import Array, Ints, frozen, scratch, spans
from pfsastore.data.alphabet import END
from pfsastore.data.dataset import Dataset
from pfsastore.data.intake import as_dataset
from pfsastore.data.symbols import Symbols, code_type
from pfsastore.errors import DataError, OptionError


class Symbolizer(ABC):
    """A map from a signal to the symbols 0, 1, ... It is all in `params` and `arrays`.

    Symbol i of a sequence belongs to sample `offset + i * stride`, the last one that it has seen.
    """

    kind: ClassVar[str]

    def __init__(self, **params: Any) -> None:
        self.params: dict[str, Any] = params
        """The constructor's arguments, as JSON values."""
        self.arrays: dict[str, Array] = {}
        """What fitting found, as named arrays of finite floats. Empty until then."""

    @abstractmethod
    def _fit(self, signal: Dataset) -> dict[str, Array]:
        """Find `arrays`."""

    @abstractmethod
    def _codes(self, values: Array) -> Array:
        """The codes of one sequence, of `code_type(n_symbols)`, with GAP where it has none."""

    @property
    @abstractmethod
    def n_symbols(self) -> int: ...

    @property
    def offset(self) -> int:
        return 0

    @property
    def stride(self) -> int:
        return 1

    @property
    def fitted(self) -> bool:
        return bool(self.arrays)

    def fit(self, signal: Any) -> Self:
        """A copy fitted to `signal`."""
        return self.with_arrays(self._fit(as_signal(signal)))

    def with_arrays(self, arrays: dict[str, Any]) -> Self:
        fitted = copy.copy(self)
        fitted.arrays = {name: frozen(np.add(arrays[name], 0.0), float) for name in sorted(arrays)}
        return fitted

    def transform(self, signal: Any) -> Any:
        """The symbols as an array, masked at any gaps; a list of arrays for several sequences."""
        self.require_fitted()
        dataset = as_signal(signal)
        parts = [self._codes(values).astype(np.int64) for values in dataset.sequences()]
        parts = [np.ma.masked_less(part, 0) if (part < 0).any() else part for part in parts]
        return parts[0] if dataset.bounds is None else parts

    def positions(self, n_samples: int) -> Ints:
        """The sample to which each symbol of a signal of this length belongs."""
        return np.arange(self.offset, n_samples, self.stride)

    def symbols(self, signal: Dataset, traces: bool = False) -> Symbols:
        """The signal as the kernels take it."""
        self.require_fitted()
        parts = [self._codes(values) for values in as_signal(signal).sequences()]
        codes = parts[0] if len(parts) == 1 else np.concatenate(parts)
        alphabet = (*range(self.n_symbols), *[END] * traces)
        bounds = np.cumsum([0, *map(len, parts)])
        origins = signal.offsets[:-1] + self.offset
        return Symbols.join(codes, bounds, alphabet, origins, self.stride, signal.weights)

    def _in_pieces(
        self, values: Array, size: int, read: Callable[[Array], Array], dtype: Any = None
    ) -> Array:
        """A code, or a number of `dtype`, for each symbol of one sequence, `size` at a time.

        `read` gets just the samples that those symbols see.
        """
        ends = range(self.offset, len(values), self.stride)
        found = scratch(len(ends), dtype or code_type(self.n_symbols))
        with progress.task("Symbolizing", len(ends)) as advance:
            for start, stop in spans(len(ends), size):
                found[start:stop] = read(values[start * self.stride : ends[stop - 1] + 1])
                advance(stop - start)
        return found

    def require_fitted(self) -> None:
        if not self.fitted:
            raise OptionError(f"{self!r} is not fitted.", "Use the symbolizer that fit() returns.")

    def _array(self, name: str) -> Array:
        self.require_fitted()
        return self.arrays[name]

    def checked(self) -> Self:
        """Itself, if fitting could have given its arrays. A record may come from any file."""
        if {name: array.shape for name, array in self.arrays.items()} != self._shapes():
            raise ValueError(f"its arrays should have the shapes {self._shapes()}")
        for name, array in self.arrays.items():
            if not np.isfinite(array).all() or not (array.size or name == "edges"):
                raise ValueError(f"its {name} are empty or not finite")
        limits.check_alphabet_size(self.n_symbols)
        if not self._in_range():
            raise ValueError("its edges do not rise, or a weight or scale is not above zero")
        return self

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        """The shape that each array should have. This and `_in_range` are those of cells."""
        return {"edges": (self.arrays["edges"].size,)}

    def _in_range(self) -> bool:
        return bool((self.arrays["edges"][1:] > self.arrays["edges"][:-1]).all())

    def to_record(self) -> dict[str, Any]:
        """The symbolizer as JSON values, which `symbolize.kinds.from_record` reads back."""
        arrays = {
            name: {"shape": list(array.shape), "values": array.ravel().tolist()}
            for name, array in self.arrays.items()
        }
        return {"kind": self.kind, "params": self.params, "arrays": arrays}

    def extends(self, other: Symbolizer | None) -> bool:
        """Whether this is `other`, perhaps with more symbols for what none of its own stood for."""
        return self == other

    def _meaning(self) -> Any:
        """All that decides which symbol a sample gets."""
        return json.dumps(self.to_record(), sort_keys=True)

    def __eq__(self, other: object) -> bool:
        """Whether both give the same meaning to the same symbols."""
        return isinstance(other, Symbolizer) and bool(self._meaning() == other._meaning())

    def __hash__(self) -> int:
        return hash(self._meaning())

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.params.items())
        return f"{type(self).__name__}({arguments})"


def as_signal(data: Any) -> Dataset:
    """`data` as numbers, with NaN at the gaps."""
    dataset = as_dataset(data)
    if dataset.values.dtype.kind not in "biuf":
        raise DataError(
            "The data is text, but a symbolizer takes numbers.",
            "Give the signal's values; data that is symbols already needs no symbolizer.",
        )
    if dataset.missing is None:
        return dataset
    return Dataset(np.where(dataset.missing, np.nan, dataset.values), dataset.bounds)

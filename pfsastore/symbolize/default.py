"""The symbolizer that a signal gets when the user names none."""

from pfsastore.data.dataset import Dataset
from pfsastore.symbolize.base import Symbolizer
from pfsastore.symbolize.cells import Quantile


def default_symbolizer(signal: Dataset, method: str, seed: int) -> Symbolizer:
    return Quantile(4)

"""What anomaly detection needs to know of a model's training data."""

from typing import Any

from pfsastore.data.dataset import Dataset
from pfsastore.data.symbols import Symbols
from pfsastore.model.model import Model


def calibrate(model: Model, dataset: Dataset, symbols: Symbols) -> dict[str, Any]:
    return {}

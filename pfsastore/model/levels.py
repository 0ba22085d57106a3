"""What each cell's symbol means in the signal's own units."""

from typing import Any

from pfsastore.data.dataset import Dataset
from pfsastore.model.model import Model


def measure_levels(model: Model, dataset: Dataset) -> dict[str, Any]:
    return {}

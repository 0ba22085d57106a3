"""Where a model came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from pfsastore.version import VERSION


@dataclass(frozen=True)
class Provenance:
    """What made a run. Every field is a JSON value."""

    operation: str = "given"
    """`learn`, `reduce`, `merge`, `split` or `update`; `given` for the user's own machine."""
    method: str = "given"
    """The method that learnt the model. A run that continues from a model keeps its method."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """That method's options, with the defaults filled in."""
    seed: int | None = None
    package_version: str = VERSION
    data_digest: str | None = None
    data_length: int | None = None
    source: str | None = None
    """The name of the data's file."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """What the run noted, such as the symbols it `skipped` or the learners it `compared`."""

"""Read data files for a command."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from pfsastore.cli import output
from pfsastore.cli.options.data_options import ReadOptions
from pfsastore.errors import OptionError
from pfsastore.text import counted

if TYPE_CHECKING:
    from pfsastore.data.dataset import Dataset
    from pfsastore.model.model import Model


def read(
    files: list[Path], reading: ReadOptions, model: Model | None, traces: bool = False
) -> Dataset:
    """The files' data. What was read, and what the reader chose, goes to standard error."""
    data = reading.read(files, model, traces)
    size = counted(len(data.values), "value")
    if data.bounds is not None:
        size += f" in {counted(len(data), 'trace' if data.traces else 'sequence')}"
    for line in f"Read {size} from {data.source or 'the input'}.", *data.notes:
        output.tell(line)
    return data


def read_if_given(files: list[Path] | None, reading: ReadOptions, model: Model) -> Dataset | None:
    if not files and reading != ReadOptions():
        raise OptionError("There are options for reading, but no file.", "Give it with --data.")
    return read(files, reading, model) if files else None

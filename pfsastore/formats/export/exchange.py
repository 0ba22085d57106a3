"""`ps.export` and `ps.import_file`."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from pfsastore.errors import DataError, LimitError, OptionError, PfsaError
from pfsastore.formats.export import diagrams, documents, node_link
from pfsastore.formats.export.documents import Exported
from pfsastore.formats.export.targets import new_file
from pfsastore.formats.read.request import listed
from pfsastore.model.model import as_model

MAX_BYTES = 1 << 30
_SUFFIXES = {
    "json": (".json",),
    "graphml": (".graphml",),
    "csv": (".csv",),
    "dot": (".dot", ".gv"),
    "mermaid": (".mmd", ".mermaid"),
    "prism": (".prism", ".pm"),
    "sparse": (".npz",),
}
_LANGUAGES = {"dot": diagrams.dot, "mermaid": diagrams.mermaid, "prism": diagrams.prism}


def export(
    thing: Any, path: str | os.PathLike[str], format: str | None = None, overwrite: bool = False
) -> list[Path]:
    """Write a machine, a model, a run, or a history from `store.dump`, and return the files.

    The format follows from the path's ending unless it is named. JSON holds any of these whole.
    The other formats hold one model, which for a run is its result.
    """
    path = Path(path).expanduser()
    format = format_of(path, format)
    if isinstance(thing, Mapping) and format != "json":
        raise OptionError("A history is exported only as JSON.", "Give a path that ends in .json.")
    paths = node_link.csv_paths(path) if format == "csv" else [path]
    try:
        with ExitStack() as stack:
            _write(thing, format, *(stack.enter_context(new_file(p, overwrite)) for p in paths))
    except OSError as error:
        raise OptionError(
            f"{path} cannot be written: {error.strerror or error}.", "Choose another place."
        ) from None
    return paths


def format_of(path: Path, format: str | None) -> str:
    choices = f"The formats are {listed(list(_SUFFIXES))}."
    if format is not None and format not in _SUFFIXES:
        raise OptionError(f"There is no format {format!r}.", choices)
    found = format or next(
        (f for f, ends in _SUFFIXES.items() if path.suffix.lower() in ends), None
    )
    if found is None:
        raise OptionError(f"The name {path.name!r} shows no format.", f"Name one. {choices}")
    return found


def _write(thing: Any, format: str, path: Path, *others: Path) -> None:
    if format == "json":
        path.write_text(documents.to_text(documents.to_document(thing)) + "\n", encoding="utf-8")
        return
    model = as_model(thing)
    if format == "graphml":
        node_link.write_graphml(model, path)
    elif format == "csv":
        node_link.write_csv(model, path, *others)
    elif format == "sparse":
        from scipy.sparse import save_npz

        from pfsastore.automaton.chain import transition_matrix

        with path.open("wb") as file:
            save_npz(file, transition_matrix(model.machine))
    else:
        lines = _LANGUAGES[format](model.machine)
        path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")


def import_file(path: str | os.PathLike[str], format: str | None = None) -> Exported:
    """Read an export back, checking all of it.

    JSON gives what was exported: a machine, a model, a run, or a history for `store.absorb`.
    GraphML and CSV give a model.
    """
    path = Path(path).expanduser()
    is_part = path.name.lower().endswith(".model.json") and node_link.csv_paths(path)[0].exists()
    format = format_of(path, format or ("csv" if is_part else None))
    try:
        if format == "json":
            return documents.from_document(documents.from_text(_text(path)))
        if format == "graphml":
            return node_link.read_graphml(_text(path))
        if format == "csv":
            nodes, edges, rest = node_link.csv_paths(path)
            return node_link.read_csv(
                _text(nodes), _text(edges), _text(rest) if rest.exists() else None
            )
        raise OptionError(f"{format} is only exported.", "Import JSON, GraphML or CSV.")
    except PfsaError as error:
        raise type(error)(f"{path}: {error.message}", error.hint) from None


def _text(path: Path) -> str:
    try:
        with path.open(encoding="utf-8-sig") as file:
            too_large = path.stat().st_size > MAX_BYTES
            text = "" if too_large else file.read(MAX_BYTES + 1)
    except OSError as error:
        raise DataError(
            f"{path.name} cannot be read: {error.strerror}.", "Check the path."
        ) from None
    except UnicodeDecodeError:
        raise DataError(f"{path.name} is not UTF-8 text.", "Save it as UTF-8.") from None
    if too_large or len(text) > MAX_BYTES:
        raise LimitError(
            f"It is larger than the limit of {MAX_BYTES:,} bytes.",
            "Move a history of this size with store.copy.",
        )
    return text

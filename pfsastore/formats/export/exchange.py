"""`ps.export` and `ps.import_file`, and the table of their formats."""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from pfsastore import progress
from pfsastore.automaton.machine import Machine
from pfsastore.errors import DataError, LimitError, OptionError, PfsaError, option
from pfsastore.formats.export import diagrams, documents, matrices, node_link
from pfsastore.formats.export.documents import Exported
from pfsastore.formats.export.targets import new_file
from pfsastore.model.model import as_model

MAX_BYTES = 1 << 30  # a file is parsed in memory, where it takes several times its size


class Format(NamedTuple):
    endings: tuple[str, ...]
    write: Callable[..., None]
    """It takes what is exported, and a path for each of the format's `files`."""
    read: Callable[[Path], Exported] | None = None
    files: Callable[[Path], list[Path]] = lambda path: [path]


def _write_json(thing: Any, path: Path) -> None:
    path.write_text(documents.to_text(documents.to_document(thing)) + "\n", encoding="utf-8")


def _read_json(path: Path) -> Exported:
    return documents.from_document(documents.from_text(_text(path)))


def _read_graphml(path: Path) -> Exported:
    return node_link.read_graphml(_text(path))


def _read_csv(path: Path) -> Exported:
    """`name.csv` stands for the three files of an export. Without those, it is a matrix."""
    files = nodes, edges, rest = node_link.csv_paths(path)
    if path not in files and not nodes.exists() and not edges.exists():
        return matrices.read_matrix(_text(path))
    return node_link.read_csv(_text(nodes), _text(edges), _text(rest) if rest.exists() else None)


def _as_lines(language: Callable[[Machine], Iterable[str]]) -> Callable[[Any, Path], None]:
    def write(thing: Any, path: Path) -> None:
        lines = language(as_model(thing).machine)
        path.write_text("".join(line + "\n" for line in lines), encoding="utf-8")

    return write


FORMATS = {
    "json": Format((".json",), _write_json, _read_json),
    "graphml": Format((".graphml",), node_link.write_graphml, _read_graphml),
    "csv": Format((".csv",), node_link.write_csv, _read_csv, node_link.csv_paths),
    "dot": Format((".dot", ".gv"), _as_lines(diagrams.dot)),
    "mermaid": Format((".mmd", ".mermaid"), _as_lines(diagrams.mermaid)),
    "prism": Format((".prism", ".pm"), _as_lines(diagrams.prism)),
    "sparse": Format((".npz",), matrices.write_sparse),
}


def export(
    thing: Any, path: str | os.PathLike[str], format: str | None = None, overwrite: bool = False
) -> list[Path]:
    """Write `thing` to `path`, and return the files that were written.

    `thing` is a machine, a model, a run, or a history from `store.dump`. JSON holds any of these
    whole, and the other formats hold one model, which for a run is its result. `format` follows
    from the path's ending unless it is named. A file is replaced only with `overwrite`.
    """
    path = Path(path).expanduser()
    name = _format_of(path, format)
    if isinstance(thing, Mapping) and name != "json":
        raise OptionError("A history is exported only as JSON.", "Give a path that ends in .json.")
    paths = FORMATS[name].files(path)
    try:
        with progress.task("Exporting"), ExitStack() as stack:
            drafts = [stack.enter_context(new_file(one, overwrite)) for one in paths]
            FORMATS[name].write(thing, *drafts)
    except OSError as error:
        raise OptionError(
            f"{path} cannot be written: {error.strerror or error}.", "Choose another place."
        ) from None
    return paths


def import_file(path: str | os.PathLike[str], format: str | None = None) -> Exported:
    """Read the export at `path`, checking all of it. `format` by default follows from its ending.

    JSON gives what was exported: a machine, a model, a run, or a history for `store.absorb`.
    GraphML and CSV give a model, and so does a CSV matrix of transition counts.
    """
    path = Path(path).expanduser()
    is_part = path.name.lower().endswith(".model.json") and node_link.csv_paths(path)[0].exists()
    name = _format_of(path, format or ("csv" if is_part else None))
    if (read := FORMATS[name].read) is None:
        readable = ", ".join(other for other, one in FORMATS.items() if one.read)
        raise OptionError(f"{name} is only exported.", f"These can be imported: {readable}.")
    try:
        with progress.task("Importing"):
            return read(path)
    except PfsaError as error:
        raise type(error)(f"{path}: " + error.message, error.hint) from None


def _format_of(path: Path, given: str | None) -> str:
    choices = "Give " + option("format") + f" one of {', '.join(FORMATS)}."
    if given is not None and given not in FORMATS:
        raise OptionError(f"There is no format {given!r}.", choices)
    fitting = (name for name, one in FORMATS.items() if path.suffix.lower() in one.endings)
    if name := given or next(fitting, None):
        return name
    raise OptionError(f"The name {path.name!r} shows no format.", choices)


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

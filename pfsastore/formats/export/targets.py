"""Write a file whole or not at all, and never over another unasked."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pfsastore.errors import OptionError, option


@contextmanager
def new_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A path of the same name to write to. It becomes `path` only if the block ends well."""
    from tempfile import TemporaryDirectory

    if path.is_dir():
        raise OptionError(f"{path} is a folder.", "Give the name of a file.")
    if path.exists() and not path.is_file():  # a device or a pipe is written to, not replaced
        yield path
        return
    target = path.resolve()
    if not target.parent.is_dir():
        raise OptionError(f"There is no folder {path.parent}.", "Make it, or choose another.")
    _refuse_existing(path, overwrite)
    with TemporaryDirectory(prefix=".pfsastore-", dir=target.parent) as folder:
        draft = Path(folder, path.name)
        yield draft
        _refuse_existing(path, overwrite)
        draft.replace(target)


def _refuse_existing(path: Path, overwrite: bool) -> None:
    if path.exists() and not overwrite:
        raise OptionError(
            f"{path} already exists.",
            "Choose another name, or give " + option("overwrite", True) + ".",
        )

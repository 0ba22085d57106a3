"""Getting at a file's bytes and text."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO

from pfsastore import progress
from pfsastore.errors import DataError, LimitError, option

STANDARD_INPUT = "-"
UNDECODED = "\ufffd"
BLOCK = 1 << 22  # characters handled at a time
MAX_LINE = 1 << 28
_HEAD = 1 << 18


@dataclass(frozen=True)
class File:
    """A file on disk, under the name by which the user knows it."""

    path: Path
    name: str
    encoding: str = "utf-8"

    @property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def open(self) -> IO[str]:
        """The text. A stray byte in a title does no harm; one in the data is refused there."""
        return self.path.open(encoding=self.encoding, errors="replace")

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the layout is judged."""
        with self.open() as stream:
            text = stream.read(_HEAD) + stream.readline(_HEAD)
        if text.count("\0") > len(text) // 8 or text.count(UNDECODED) > 2 + len(text) // 4:
            raise undecoded("This is not text, or its text")
        return text.removeprefix("\ufeff").split("\n")

    def blocks(self, whole_lines: bool = True, quoted: bool = False) -> Iterator[str]:
        """The text in pieces. With `quoted`, a piece does not end inside quotes."""
        with self.open() as stream, progress.task("Reading", self.path.stat().st_size) as advance:
            block = stream.read(BLOCK).removeprefix("\ufeff")
            while block:
                if whole_lines:
                    block += _rest_of_line(stream)
                if quoted and '"' in block and block.count('"') % 2:
                    block += _rest_of_quote(stream)
                yield block
                advance(len(block))
                block = stream.read(BLOCK)


def _rest_of_line(stream: IO[str]) -> str:
    rest = stream.readline(MAX_LINE)
    if len(rest) == MAX_LINE:
        raise LimitError(
            f"A line is longer than the limit of {MAX_LINE:,} characters.",
            "Put one value on each line, or save the values as .npy.",
        )
    return rest


def _rest_of_quote(stream: IO[str]) -> str:
    lines: list[str] = []
    while len(lines) < 1000 and not (lines and lines[-1].count('"') % 2):
        lines.append(_rest_of_line(stream))
    return "".join(lines)


def undecoded(subject: str) -> DataError:
    return DataError(
        f"{subject} is in another encoding.",
        ("Save it as UTF-8, or give " + option("encoding") + ", such as 'cp1252' or 'utf-16'."),
    )


@contextmanager
def opened(path: str | os.PathLike[str], encoding: str) -> Iterator[File]:
    """A file that can be read twice. Standard input, a pipe or a .gz file is first copied."""
    place = Path(path).expanduser()
    piped = path == STANDARD_INPUT
    if not piped and place.is_file() and place.suffix.lower() != ".gz":
        yield File(place, place.name, encoding)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "data")
        with copy.open("wb") as target:
            if piped:
                shutil.copyfileobj(sys.stdin.buffer, target)
            else:
                _copy(place, target)
        yield File(copy, "standard input" if piped else place.name, encoding)


def _copy(place: Path, target: IO[bytes]) -> None:
    unpack = place.suffix.lower() == ".gz"
    with (
        damaged_if_failing("gzip", (EOFError, gzip.BadGzipFile, zlib.error)),
        gzip.open(place) if unpack else place.open("rb") as source,
    ):
        shutil.copyfileobj(source, target)


@contextmanager
def damaged_if_failing(
    format: str, errors: tuple[type[BaseException], ...] = (Exception,)
) -> Iterator[None]:
    """Around a library's reader, which may raise anything at bytes that it does not expect."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except errors as error:
        cause = str(error).strip().split("\n")[0].rstrip(".")[:200] or type(error).__name__
        raise DataError(
            f"This cannot be read as {format} ({cause}).",
            (
                "Check that the file is whole, or name its true format with "
                + option("format")
                + "."
            ),
        ) from None

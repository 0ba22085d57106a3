"""Getting at a file's bytes and text."""

import codecs
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import webencodings

from pfsastore import progress
from pfsastore.errors import DataError, LimitError, PfsaError, option

STANDARD_INPUT = "-"
UNDECODED = "\ufffd"
SPACED_COMMENT = re.compile(r"^(?:#+ |##|```).*", re.MULTILINE)
"""The comments of a file whose data could start with #, such as the case `#12`."""
BLOCK = 1 << 22  # bytes handled at a time: enough to hide the cost of a call to Polars
MAX_LINE = 1 << 28  # a line is held in memory several times over
_HEAD = 1 << 16  # bytes by which the first lines grow
_HEAD_LINES = 1000  # apart from comments; more than any instrument's preamble


@dataclass(frozen=True)
class File:
    """A file on disk, under the name by which the user knows it."""

    path: Path
    name: str
    encoding: str = "utf-8"

    @cached_property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    def _text(self, size: int) -> Iterator[tuple[str, bool]]:
        """Pieces of text, and whether each is the last. A byte-order mark names the encoding,
        unless the user did. A stray byte in a title does no harm; one in data is refused there."""
        decoder: Any = webencodings.IncrementalDecoder(webencodings.UTF8, "replace")
        if self.encoding != "utf-8":
            decoder = codecs.getincrementaldecoder(self.encoding)("replace")
        decoder, last = io.IncrementalNewlineDecoder(decoder, translate=True), False
        with self.path.open("rb") as stream:
            while not last:
                piece = stream.read(size)
                last = len(piece) < size
                yield decoder.decode(piece, last).removeprefix("\ufeff"), last

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the layout is judged. Only a first line may be cut short."""
        text, lines = "", 0
        for piece, _ in self._text(_HEAD):
            text, lines = text + piece, lines + piece.count("\n") - piece.count("\n#")
            if lines > _HEAD_LINES or len(text) > 16 * _HEAD:
                text = text.rpartition("\n")[0] if lines > 1 else text
                break
        if text.count("\0") > len(text) // 8 or text.count(UNDECODED) > 2 + len(text) // 4:
            raise undecoded("This is not text, or its text")
        most = _HEAD_LINES + text.count("\n#")
        return text.split("\n", most)[:most]

    @cached_property
    def lines(self) -> list[str]:
        """The first lines that are neither blank nor comments, trimmed."""
        lines = list(filter(None, map(str.strip, self.head)))
        if not lines:
            raise DataError("The file is empty.", "Check that it was saved whole.")
        return [x for x in lines if x[0] not in "#`" or not SPACED_COMMENT.match(x)] or lines[:1]

    def blocks(
        self, whole_lines: bool = True, quoted: bool = False, least: int = 0
    ) -> Iterator[str]:
        """The text in pieces, of at `least` so many bytes. With `quoted`, none ends in quotes."""
        held = ""
        with progress.task("Reading", self.path.stat().st_size) as advance:
            for piece, last in self._text(max(BLOCK, least)):
                held += piece
                end = len(held) if last or not whole_lines else _last_break(held, quoted)
                block, held = held[:end], held[end:]
                if len(held) > MAX_LINE:
                    raise LimitError(
                        f"A line is longer than the limit of {MAX_LINE:,} characters.",
                        "Put one value on each line, or save the values as .npy.",
                    )
                if block:
                    yield block
                advance(len(piece))


def _last_break(text: str, quoted: bool) -> int:
    """The end of the last line, or of a line near it that leaves no quote open."""
    last = end = text.rfind("\n") + 1
    is_open = quoted and '"' in text and text.count('"', 0, end) % 2 == 1
    for _ in range(_HEAD_LINES):
        if not is_open:
            return end or last
        start = text.rfind("\n", 0, end - 1) + 1
        is_open, end = text.count('"', start, end) % 2 == 0, start
    return last


def undecoded(subject: str) -> DataError:
    return DataError(
        f"{subject} is in another encoding.",
        "Save it as UTF-8, or give " + option("encoding") + ", such as 'cp1252' or 'utf-16'.",
    )


def no_data() -> DataError:
    return DataError("There is no data.", "Check that the file was saved whole.")


@contextmanager
def opened(path: str | os.PathLike[str], encoding: str) -> Iterator[File]:
    """A file that can be read twice. Standard input, a pipe or a .gz file is first copied."""
    place = Path(path).expanduser()
    piped, packed = path == STANDARD_INPUT, place.suffix.lower() == ".gz"
    if not piped and not packed and place.is_file():
        yield File(place, place.name, encoding)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy = Path(folder, "data")
        gzip_errors = (EOFError, gzip.BadGzipFile, zlib.error)
        with copy.open("wb") as target, damaged_if_failing("gzip", gzip_errors):
            if piped:
                shutil.copyfileobj(sys.stdin.buffer, target)
            else:
                with gzip.open(place) if packed else place.open("rb") as source:
                    shutil.copyfileobj(source, target)
        yield File(copy, "standard input" if piped else place.name, encoding)


@contextmanager
def damaged_if_failing(
    format: str, errors: tuple[type[BaseException], ...] = (Exception,)
) -> Iterator[None]:
    """Around a library's reader, which may raise anything at bytes that it does not expect."""
    try:
        yield
    except (MemoryError, PermissionError, PfsaError):
        raise
    except errors as error:
        cause = str(error).strip().split("\n")[0].rstrip(".")[:200] or type(error).__name__
        raise DataError(
            f"This cannot be read as {format} ({cause}).",
            "Check that the file is whole, or name its true format with " + option("format") + ".",
        ) from None

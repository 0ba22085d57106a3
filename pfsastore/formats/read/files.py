"""Getting at a file's bytes and text."""

import gzip
import os
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TextIO, TypeVar

import webencodings

from pfsastore import progress
from pfsastore.errors import DataError, LimitError, PfsaError, option

T = TypeVar("T")
STANDARD_INPUT = "-"
UNDECODED = "\ufffd"
REENCODE = "Save it as UTF-8, or give " + option("encoding") + ", such as 'cp1252' or 'utf-16'."
SPACED_COMMENT = re.compile(r"^(?:#+ |##|```).*", re.MULTILINE)
"""The comments of a file whose data could start with #, such as the case `#12`."""
BLOCK = 1 << 22  # characters handled at a time: enough to hide the cost of a call to Polars
MAX_LINE = 1 << 28  # a line is held in memory several times over
_HEAD = 1 << 20  # characters in the first lines: enough for some rows of the widest table
_HEAD_LINES = 1000  # apart from comments; more than any instrument's preamble, or any cell
_FIRST_LINES = re.compile(rf"(?:(?:#.*\n)*+.*+\n){{{_HEAD_LINES}}}")


@dataclass
class File:
    """A file on disk, under the name by which the user knows it."""

    path: Path
    name: str
    encoding: str = "utf-8"
    has_stray_bytes: bool = False
    """Whether any were met. Loggers leave them in titles and units, where they do no harm."""

    @cached_property
    def suffix(self) -> str:
        return Path(self.name.lower().removesuffix(".gz")).suffix

    @cached_property
    def size(self) -> int:
        return self.path.stat().st_size

    @cached_property
    def start(self) -> bytes:
        with self.path.open("rb") as stream:
            return stream.read(16)

    def _text(self) -> TextIO:
        """The text, in the encoding that the user or else a byte-order mark names."""
        marked = webencodings.decode(self.start, "utf-8")[1].name
        encoding = marked if self.encoding == "utf-8" else self.encoding
        return self.path.open(encoding=encoding, errors="replace")

    @cached_property
    def head(self) -> list[str]:
        """The first lines, from which the layout is judged. The last may be cut short."""
        with self._text() as stream:
            text = stream.read(_HEAD).removeprefix("\ufeff")
            found = _FIRST_LINES.match(text)
            text = found[0] if found else text + stream.readline(_HEAD)
        if text.count("\0") > len(text) // 8 or text.count(UNDECODED) > 2 + len(text) // 4:
            raise DataError("This is not text, or its text is in another encoding.", REENCODE)
        return text.split("\n")

    @cached_property
    def lines(self) -> list[str]:
        """The first lines that are neither blank nor comments, trimmed."""
        lines = list(filter(None, map(str.strip, self.head)))
        if not lines:
            raise DataError("The file is empty.", "Check that it was saved whole.")
        return list(filter(None, uncommented(lines))) or lines[:1]

    def blocks(self, whole_lines: bool = True, quoted: bool = False, n: int = 1) -> Iterator[str]:
        """The text in pieces of `n` blocks or more. With `quoted`, none ends within quotes."""
        with self._text() as stream, progress.task("Reading", self.size) as advance:
            following = stream.read(n * BLOCK).removeprefix("\ufeff")
            while block := following:
                if whole_lines:
                    is_open = quoted and '"' in block and block.count('"') % 2 == 1
                    block += _rest_of_record(stream, quoted, is_open)
                if len(following := stream.read(n * BLOCK)) < n * BLOCK:
                    block, following = block + following, ""
                self.has_stray_bytes |= UNDECODED in block
                yield block
                advance(len(block))


def _rest_of_record(stream: TextIO, quoted: bool, is_open: bool) -> str:
    """The rest of the line, and further lines while a quote is open."""
    lines: list[str] = []
    while not lines or (is_open and len(lines) < _HEAD_LINES):
        lines.append(stream.readline(MAX_LINE))
        is_open ^= quoted and lines[-1].count('"') % 2 == 1
        if len(lines[-1]) == MAX_LINE:
            cause = f"A line is longer than the limit of {MAX_LINE:,} characters."
            raise LimitError(cause, "Put one value on each line, or save the values as .npy.")
    return "".join(lines)


def uncommented(lines: Sequence[str], comment: re.Pattern[str] = SPACED_COMMENT) -> list[str]:
    """The lines, with each comment made empty."""
    return ["" if line[:1] in "#`" and comment.match(line) else line for line in lines]


def no_data() -> DataError:
    return DataError("There is no data.", "Check that the file was saved whole.")


def _wfdb_header(path: Path) -> Path:
    """A WFDB record goes by its bare name or its signal file too. Other paths stay as they are."""
    header = path.parent / f"{path.stem if path.exists() else path.name}.hea"
    may_be_record = not path.exists() or path.suffix.lower() in (".dat", ".mat")
    return header if may_be_record and header.is_file() else path


@contextmanager
def opened(path: str | os.PathLike[str], encoding: str, wfdb: bool) -> Iterator[File]:
    """A file that can be read twice. Standard input, a pipe or a .gz file is first copied."""
    place = (_wfdb_header if wfdb else Path)(Path(path).expanduser())
    piped, packed = path == STANDARD_INPUT, place.suffix.lower() == ".gz"
    if not piped and not packed and place.is_file():
        yield File(place, place.name, encoding)
        return
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        copy, opener = Path(folder, "data"), gzip.open if packed else open
        with (
            copy.open("wb") as target,
            damaged_if_failing("gzip", (EOFError, gzip.BadGzipFile, zlib.error)),
            nullcontext(sys.stdin.buffer) if piped else opener(place, "rb") as source,
        ):
            shutil.copyfileobj(source, target)
        yield File(copy, "standard input" if piped else place.name, encoding)


def interruptibly(call: Callable[[], T]) -> T:
    """Make a library's long call on a thread that nothing waits for once Ctrl-C has come."""
    from multiprocessing.pool import ThreadPool

    with ThreadPool(1) as pool:
        outcome = pool.apply_async(call)
        while not outcome.ready():
            outcome.wait(0.1)  # once Polars is loaded, no signal ends a wait without a timeout
        return outcome.get()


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
        hint = "Check that the file is whole, or name its true format with " + option("format")
        raise DataError(f"This cannot be read as {format} ({cause}).", hint + ".") from None

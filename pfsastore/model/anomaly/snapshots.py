"""A monitor's state as bytes: a NumPy archive, which checks its own contents and runs no code."""

import hashlib
import io
import zipfile
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from pfsastore.arrays import Array
from pfsastore.errors import DataError


def identity(*settings: Any) -> str:
    """A digest of the numbers and arrays that decide what a monitor's state means."""
    digest = hashlib.sha256()
    for setting in settings:
        digest.update(np.asarray(setting).tobytes())
    return digest.hexdigest()


def packed(owner: str, arrays: Mapping[str, Any]) -> bytes:
    buffer = io.BytesIO()
    np.savez(buffer, owner=owner, **arrays)
    return buffer.getvalue()


def unpacked(owner: str, state: bytes) -> dict[str, Array]:
    try:
        with np.lib.npyio.NpzFile(io.BytesIO(state)) as archive:
            arrays = dict(archive)
        found = str(arrays["owner"])
    except (EOFError, KeyError, TypeError, ValueError, zipfile.BadZipFile, zlib.error):
        raise DataError("This is no monitor's state, or it is damaged.", "Start afresh.") from None
    if found != owner:
        raise DataError(
            "This state is that of a monitor with another model, threshold or kinds.",
            "Give the same ones, or start afresh.",
        )
    return arrays

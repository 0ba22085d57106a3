"""How kernels are compiled. Importing this module imports Numba, so import it late."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
from numba import njit

F = TypeVar("F", bound=Callable[..., Any])

ZERO = cast(int, np.int64(0))
"""For a variable that goes to another kernel. A plain 0 would compile that one twice."""


def kernel(function: F) -> F:
    """Compile a function on first use, without the GIL or bounds checks, and cache it on disk.

    Numba's cache notices changes to a kernel's own file only. After editing a kernel that others
    call, delete the `__pycache__` beside them.
    """
    options: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
    try:
        return cast(F, njit(cache=True, **options)(function))
    except RuntimeError:  # no folder is writable, neither the install nor the user's cache
        return cast(F, njit(**options)(function))

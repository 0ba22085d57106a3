"""Kernels: loops that Numba compiles, and that run as plain Python while the work is small.

Importing Numba and loading a cached kernel takes most of a second, and compiling one several.
So Numba is imported only when a kernel is first needed in compiled form.
"""

import hashlib
import os
import threading
import time
from collections.abc import Callable, Iterator
from functools import cached_property, partial, update_wrapper
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast, overload

import numpy as np

F = TypeVar("F", bound=Callable[..., Any])

ZERO = cast(int, np.int64(0))
"""For a variable that goes to another kernel. A plain 0 would compile that one twice."""

POSITIVE = 2**31 - 1
"""A mask for an index that is never negative, which spares the check. Run plain, it costs far
less than a cast to an unsigned type."""

PLAIN_STEPS = 300_000
"""The steps that a process may take uncompiled. At about a microsecond each, they cost a fraction
of Numba's start, so one that goes on to compile has lost little."""
_UNCACHED_STEPS = 1_400_000
"""Those that each kernel may take if it was never compiled, which takes seconds."""
_STEPS_A_SECOND = 200_000
"""Time taken counts as steps too: little beside a fair estimate, but it ends a far too low one."""


class _Interpreter(threading.local):
    running = False


_interpreter = _Interpreter()


class Kernel:
    """A function that is compiled on demand, without the GIL or bounds checks, and cached."""

    numba_has_started = False
    """Once it has, a cached kernel loads in milliseconds, so none runs plain any more."""
    steps_of_all = 0

    def __init__(
        self,
        function: FunctionType,
        steps: Callable[..., int] | None,
        views: bool = False,
        inline: bool = False,
    ) -> None:
        update_wrapper(self, function)
        self.function = function
        self.steps, self.views, self.inline = steps, views, inline
        self.steps_taken = 0

    def __call__(self, *args: Any, **named: Any) -> Any:
        if _interpreter.running:
            return self.function(*(map(_viewed, args) if self.views else args), **named)
        if self.steps is not None and not Kernel.numba_has_started:
            self._charge(self.steps(*args, **named))
            if Kernel.steps_of_all < PLAIN_STEPS or (
                self.steps_taken < _UNCACHED_STEPS and not self._is_cached
            ):
                start, result = time.thread_time(), self.interpreted(*args, **named)
                self._charge((time.thread_time() - start) * _STEPS_A_SECOND)
                return result
        return self.compiled(*args, **named)

    def _charge(self, steps: float) -> None:
        self.steps_taken += int(steps)
        Kernel.steps_of_all += int(steps)

    @cached_property
    def _is_cached(self) -> bool:
        """Whether machine code lies where Numba first looks for it. Only speed depends on this."""
        beside = Path(self.function.__code__.co_filename).with_name("__pycache__")
        folder = Path(os.environ.get("NUMBA_CACHE_DIR") or beside)
        return any(folder.rglob(f"*.{self.function.__name__}_*.nbi"))

    def interpreted(self, *args: Any, **named: Any) -> Any:
        """Run as plain Python, with all the kernels that this one calls."""
        _interpreter.running = True
        try:
            with np.errstate(all="ignore"):
                return self(*args, **named)
        finally:
            _interpreter.running = False

    @cached_property
    def compiled(self) -> Any:
        """Numba's cache watches a kernel's own file only, though the machine code includes all
        that it calls. So the name under which it is cached carries a digest of that."""
        from numba import njit

        Kernel.numba_has_started, plain = True, self.function
        named = FunctionType(plain.__code__, plain.__globals__, None, plain.__defaults__)
        digest = hashlib.sha256(repr(list(_ingredients(plain, set()))).encode()).hexdigest()
        named.__qualname__ = f"{plain.__name__}_{digest[:12]}"
        jit = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        if self.inline:
            named.__qualname__ += "_inline"
            jit = partial(jit, forceinline=True, _nrt=False)
        try:
            return jit(cache=True)(named)
        except RuntimeError:  # no folder is writable, neither the install nor the user's cache
            return jit()(named)

    @property
    def _numba_type_(self) -> Any:
        """How Numba sees this object when another kernel calls it."""
        return self.compiled._numba_type_

    def __reduce__(self) -> str:
        return self.function.__qualname__


def expect(steps: int) -> None:
    """Count work that is sure to come, so that none runs plain only for Numba to start after it."""
    if steps >= PLAIN_STEPS:
        Kernel.steps_of_all += steps


def _viewed(value: Any) -> Any:
    """An array as a memoryview, and so those in a named tuple."""
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(_viewed, value))
    return value.data if isinstance(value, np.ndarray) else value


def _ingredients(function: FunctionType, seen: set[FunctionType]) -> Iterator[Any]:
    """The code of a kernel and of all that it calls, with the constants that they read."""
    seen.add(function)
    yield function.__defaults__
    codes = [function.__code__]
    for code in codes:
        codes += [value for value in code.co_consts if isinstance(value, CodeType)]
        yield code.co_code, code.co_names, [c for c in code.co_consts if type(c) is not CodeType]
        used = [function.__globals__.get(name) for name in code.co_names]
        modules = [vars(value) for value in used if isinstance(value, ModuleType)]
        for value in *used, *(names.get(name) for names in modules for name in code.co_names):
            if isinstance(value, Kernel) and value.function not in seen:
                yield from _ingredients(value.function, seen)
            elif isinstance(value, np.ndarray):
                yield value.tobytes()
            elif isinstance(value, int | float | tuple | np.number):
                yield value


@overload
def kernel(function: F, /) -> F: ...
@overload
def kernel(
    *, steps: Callable[..., int] | None = None, views: bool = False, inline: bool = False
) -> Callable[[F], F]: ...
def kernel(
    function: Any = None,
    /,
    *,
    steps: Callable[..., int] | None = None,
    views: bool = False,
    inline: bool = False,
) -> Any:
    """Mark a function as a kernel.

    `steps` takes the kernel's arguments, and estimates how often its inner loop will turn. With it,
    small work runs as plain Python. Such a kernel, and those that it calls, must give the same bits
    either way: widen narrow integers with `np.int64` before arithmetic, and take logarithms from
    `math`, since NumPy's own may round differently.

    `views` is for a kernel that only reads and writes single cells, each in its own type. Run
    plain, it gets its arrays as memoryviews, whose Python numbers are several times faster.

    `inline` is for a kernel that makes no array, nor calls one that does. It and all that it calls
    become part of their callers, and count no references to arrays, which halves a short call.
    """
    marked = partial(Kernel, steps=steps, views=views, inline=inline)
    return marked if function is None else marked(function)

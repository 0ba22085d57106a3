"""Spread work over all cores, or over an executor. Kernels release the GIL, so threads suffice."""

import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from typing import Any, TypeVar, cast

from pfsastore.errors import OptionError

T = TypeVar("T")
R = TypeVar("R")

_UNDER_WAY = 64  # on an executor, whose number of workers is unknown


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def as_executor(executor: Any) -> Executor | None:
    """A `concurrent.futures` executor as it is, or that of a Dask client."""
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    if executor is not None and not isinstance(executor, Executor):
        raise OptionError(
            f"A {type(executor).__name__} is no executor.",
            "Give a concurrent.futures executor or a Dask client.",
        )
    return executor


def spread(
    function: Callable[[T], R], items: Sequence[T], executor: Executor | None = None
) -> Iterator[R]:
    """Results in order. Few are under way at once, which bounds memory and the wait for Ctrl-C."""
    workers = min(cores(), len(items))
    if executor is not None:
        yield from _in_order(executor, function, items, _UNDER_WAY)
    elif workers < 2:
        yield from map(function, items)
    else:
        pool, finished = ThreadPoolExecutor(workers), False
        try:
            yield from _in_order(pool, function, items, workers)
            finished = True
        finally:
            pool.shutdown(wait=finished)  # Ctrl-C must not wait for a worker that is compiling


def _in_order(
    executor: Executor, function: Callable[[T], R], items: Iterable[T], most: int
) -> Iterator[R]:
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(executor.submit(function, item))
            if len(pending) > most:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For work on many small matrices. NumPy and SciPy each bring a pool of BLAS threads, which
    spin against each other there and make it several times slower.

    The setting belongs to the whole process, so only the main thread changes it and puts it back.
    """
    import scipy.linalg  # noqa: F401 (only libraries that are loaded can be limited)
    from threadpoolctl import threadpool_limits

    is_main = threading.current_thread() is threading.main_thread()
    with threadpool_limits(1, "blas") if is_main else nullcontext():
        yield


def _note_fork() -> None:
    _FORKED_WITH.update(sys.modules)


_FORKED_WITH: set[str] = set()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)

_RELAY = """
import pickle, sys
sys.path[:] = pickle.load(sys.stdin.buffer)
try:
    outcome = pickle.load(sys.stdin.buffer)(), None
except Exception as error:
    outcome = None, error
pickle.dump(outcome, sys.stdout.buffer)
"""


def with_threads_of(library: str, call: Callable[[], R]) -> R:
    """Make a call that may need a library's own threads.

    A fork copies a thread pool without its threads, and work sent there waits for ever. So a
    process that was forked with the library loaded hands the call to a new interpreter.
    """
    if library not in _FORKED_WITH:
        return call()
    request = pickle.dumps(sys.path) + pickle.dumps(call)
    result, error = pickle.loads(
        subprocess.check_output([sys.executable, "-c", _RELAY], input=request)
    )
    if error is not None:
        raise error
    return cast(R, result)

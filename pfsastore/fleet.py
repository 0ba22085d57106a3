"""Learn many series at once, on any `concurrent.futures` executor or on a Dask cluster."""

import os
import pickle
import threading
import uuid
from collections.abc import Callable, Hashable, Iterable, Mapping
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from pfsastore import progress
from pfsastore.errors import OptionError, PfsaError
from pfsastore.formats.read.reading import read
from pfsastore.learning.learn import learn
from pfsastore.learning.methods import catalog
from pfsastore.lineage.run import Run
from pfsastore.store.db.address import Address
from pfsastore.store.store import open as open_store
from pfsastore.threads import as_executor, cores

_UNNAMED = "The series have no names.", "Give a dict from name to data."
_UNDER_WAY = 256  # enough to keep a large cluster busy, while a lazy source of series stays lazy


@dataclass(frozen=True)
class Outcome:
    """What became of one series: a `run`, with its `ref` if it was saved, or an `error`."""

    name: str
    run: Run | None = None
    ref: str | None = None
    error: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """An error that would not survive the way back from a worker goes as its text."""
        error = self.error
        try:
            pickle.loads(pickle.dumps(error))
        except Exception:
            error = PfsaError(f"{type(error).__name__}: {error}")
        return Outcome, (self.name, self.run, self.ref, error)


@dataclass(frozen=True)
class _Job:
    """All that a worker needs but the data. Executors log their tasks, so the URL stays unshown."""

    options: Mapping[str, Any]
    store: str | None = field(repr=False)
    key: str
    tags: Mapping[str, str] | None

    def __call__(self, name: str, data: Any) -> Outcome:
        run = None
        try:
            data = read(data) if isinstance(data, os.PathLike) else data
            run = learn(data() if callable(data) else data, **self.options)
            if self.store is None:
                return Outcome(name, run)
            with open_store(self.store) as store:
                return Outcome(name, run, store.save(name, run, tags=self.tags, key=self.key).ref)
        except Exception as error:  # one bad series must not stop the rest
            return Outcome(name, run, error=error)


def learn_many(
    series: Mapping[str, Any] | Iterable[tuple[str, Any]],
    executor: Any = None,
    *,
    store: str | os.PathLike[str] | None = None,
    key: str | None = None,
    tags: Mapping[str, str] | None = None,
    **options: Any,
) -> dict[str, Outcome]:
    """Learn each named series with `ps.learn`'s `options`; by default in threads, on all cores.

    `series` maps each name to data, a `Path` to read, or a function that returns data, so that
    workers can fetch their own. `executor` is a `concurrent.futures` executor or a Dask client.
    With `store`, a path or URL, each worker saves its run under the series' name, with `tags`. A
    task that runs twice saves once; so does a whole call that is repeated with the same `key`.
    """
    if not isinstance(series, Iterable):
        raise OptionError(*_UNNAMED)
    catalog.method(options.get("method"))
    if store is not None and not isinstance(store, str | os.PathLike):
        raise OptionError("Workers cannot share an open store.", "Give its path or URL.")
    # A worker may be in another folder, with another home.
    where = None if store is None else str(Address.of(os.fspath(store)).path or store)
    job = _Job(options, where, key or uuid.uuid4().hex, tags)
    if (pool := as_executor(executor)) is not None:
        return _outcomes(pool, job, series)
    over = threading.Event()

    def check(done: int) -> None:
        if over.is_set():
            raise CancelledError

    def heedful(name: str, data: Any) -> Outcome:
        """Ctrl-C reaches the main thread alone, so the others look for it as they make progress."""
        with progress.shown_by(lambda description, total: nullcontext(check)):
            return job(name, data)

    with ThreadPoolExecutor(cores()) as pool:
        try:
            return _outcomes(pool, heedful, series)
        finally:
            over.set()


def _named(item: Any) -> Any:
    if not isinstance(item, tuple) or len(item) != 2 or not isinstance(item[0], Hashable):
        raise OptionError(*_UNNAMED)
    return item


def _outcomes(
    pool: Executor, job: Callable[[str, Any], Outcome], series: Any
) -> dict[str, Outcome]:
    outcomes: dict[str, Outcome] = {}
    pending: dict[Future[Outcome], str] = {}
    done: SimpleQueue[Future[Outcome]] = SimpleQueue()  # `wait` overlooks a cancelled future
    is_dict = isinstance(series, Mapping)

    def wait_until(most: int) -> None:
        while len(pending) > most:
            name = pending.pop(future := done.get())
            cancelled = CancelledError("The executor cancelled this series.")
            error = cancelled if future.cancelled() else future.exception()
            outcomes[name] = future.result() if error is None else Outcome(name, error=error)
            advance(1)

    with progress.task("Learning", len(series) if is_dict else None) as advance:
        try:
            for item in series.items() if is_dict else series:
                name, data = _named(item)
                if name in outcomes:
                    raise OptionError(f"Two series are named {name!r}.", "Give each its own name.")
                outcomes[name] = Outcome(name)  # keeps its place in the order
                try:
                    future = pool.submit(job, name, data)
                except Exception as error:  # a broken or closed pool, or data that cannot travel
                    (future := Future()).set_exception(error)
                pending[future] = name
                future.add_done_callback(done.put)
                wait_until(_UNDER_WAY)
            wait_until(0)
        finally:
            for future in pending:
                future.cancel()
    return outcomes

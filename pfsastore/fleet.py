"""Learn many series at once, on any `concurrent.futures` executor or on a Dask cluster."""

import os
import pickle
import uuid
from collections.abc import Hashable, Iterable, Iterator, Mapping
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
            data = (
                read(data) if isinstance(data, os.PathLike) else data() if callable(data) else data
            )
            run = learn(data, **self.options)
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
        raise OptionError("The series have no names.", "Give a dict from name to data.")
    catalog.method(options.get("method"))
    if store is not None and not isinstance(store, str | os.PathLike):
        raise OptionError("Workers cannot share an open store.", "Give its path or URL.")
    where = None if store is None else os.fspath(store)
    if where is not None:  # a worker may be in another folder, with another home
        where = str(Address.of(where).path or where)
    job = _Job(options, where, key or uuid.uuid4().hex, tags)
    given = as_executor(executor)
    total = len(series) if isinstance(series, Mapping) else None
    outcomes: dict[str, Outcome] = {}
    with (
        ThreadPoolExecutor(cores()) if given is None else nullcontext(given) as pool,
        progress.task("Learning", total) as advance,
    ):
        for outcome in _outcomes(pool, job, _named(series, outcomes)):
            outcomes[outcome.name] = outcome
            advance(1)
    return outcomes


def _named(series: Any, outcomes: dict[str, Outcome]) -> Iterator[tuple[str, Any]]:
    """Each name and its data. The name takes its place in `outcomes`, which keeps their order."""
    for item in series.items() if isinstance(series, Mapping) else series:
        is_named = isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], Hashable)
        if not is_named:
            raise OptionError("The series have no names.", "Give a dict from name to data.")
        if item[0] in outcomes:
            raise OptionError(f"Two series are named {item[0]!r}.", "Give each its own name.")
        outcomes[item[0]] = Outcome(item[0])
        yield item


def _outcomes(pool: Executor, job: _Job, series: Iterable[tuple[str, Any]]) -> Iterator[Outcome]:
    pending: dict[Future[Outcome], str] = {}
    done: SimpleQueue[Future[Outcome]] = SimpleQueue()  # `wait` overlooks a cancelled future

    def finished(most: int) -> Iterator[Outcome]:
        while len(pending) > most:
            future = done.get()
            name = pending.pop(future)
            error = (
                CancelledError("The executor cancelled this series.")
                if future.cancelled()
                else future.exception()
            )
            yield future.result() if error is None else Outcome(name, error=error)

    try:
        for name, data in series:
            try:
                future = pool.submit(job, name, data)
            except Exception as error:  # a broken or closed pool, or data that cannot travel
                yield Outcome(name, error=error)
                continue
            pending[future] = name
            future.add_done_callback(done.put)
            yield from finished(_UNDER_WAY)
        yield from finished(0)
    finally:
        for future in pending:
            future.cancel()

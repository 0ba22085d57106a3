"""Laws 1, 3 and 5 along random chains of operations: every version is a true model of all its data,
and the database, an export and the machine in memory agree."""

import itertools

import numpy as np
import pytest

import pfsastore as ps
from tests import naive
from tests.laws.cases import EVERY_CASE, Case, entropy_rate, walk

MOVES = 6


class History:
    """A stored model, beside a plain record of the data that each of its versions was given."""

    def __init__(self, case, store, folder):
        self.case, self.rng, self.store, self.folder = case, case.rng, store, folder
        self.given, data = {}, case.draw()
        self.note(store.save("m", case.learn(data)), [data])

    @property
    def head(self):
        return self.store.load("m")

    @property
    def data(self):
        return self.given[self.store.version("m").number]

    def note(self, last, data):
        for number in range(len(self.given) + 1, last.number + 1):
            self.given[number] = data

    def save(self, run):
        data = self.data
        self.note(self.store.save("m", run), data)

    def whole(self):
        pieces = self.data
        return pieces[0] if len(pieces) == 1 else None

    def update(self):
        data, new = self.data, self.case.draw(800)
        self.note(self.store.update("m", new), [*data, new])

    def reduce(self):
        most = max(1, self.head.machine.n_states * 2 // 3)
        held_out = self.case.draw(800) if self.rng.random() < 0.3 else None
        self.measured = [*getattr(self, "measured", []), *[held_out] * (held_out is not None)]
        self.save(run := ps.reduce(self.head, max_states=most, data=held_out))
        if any("estimated" in step.facts for step in run.steps):
            assert "estimates" in run.steps[1].reason
            assert run.provenance.details["estimated"] >= run.steps[1].facts["estimated"]

    def merge(self):
        if len(states := self.head.machine.state_ids) > 1:
            self.save(ps.merge(self.head, *self.rng.choice(states, 2, replace=False).tolist()))

    def split(self):
        machine = self.head.machine
        row = int(machine.stationary.argmax())
        word = machine.contexts[row]
        starts_a_trace = machine.traces and word and word[0] == len(machine.alphabet) - 1
        if None not in machine.contexts and len(self.data) == 1 and not starts_a_trace:
            self.save(ps.split(self.head, machine.state_ids[row], self.data[0]))

    def revert(self):
        data, log = self.data, self.store.log("m")
        since = itertools.takewhile(lambda version: version.op == "merge", reversed(log))
        if merges := list(since):
            self.note(self.store.revert(merges[self.rng.integers(len(merges))]), data)

    def rollback(self):
        self.store.rollback(f"m:{self.rng.choice(list(self.given))}")

    def exchange(self):
        path = self.folder / "run.json"
        run = self.store.load_run("m")
        ps.export(run, path, overwrite=True)
        back = ps.import_file(path)
        assert (back.steps, back.model) == (run.steps, run.model)
        with ps.open(":memory:") as other:
            other.save("copy", back)
            assert other.verify() == []


OPERATIONS = "update", "reduce", "merge", "split", "revert", "rollback", "exchange"


@pytest.fixture(scope="module", params=EVERY_CASE, ids=lambda case: "-".join(map(str, case)))
def history(request, tmp_path_factory):
    case = Case(*request.param)
    with ps.open(":memory:") as store:
        history = History(case, store, tmp_path_factory.mktemp("laws"))
        for operation in case.rng.choice(OPERATIONS, MOVES):
            getattr(history, operation)()
        yield history


def some_versions(history, most=6):
    """The last of each run, and a few from anywhere."""
    versions = history.store.versions("m")
    chosen = {run.last for run in history.store.runs("m")}
    chosen |= set(np.random.default_rng(0).choice(len(versions), most) + 1)
    return [version for version in versions if version.number in chosen]


def test_every_version_holds_all_its_data(history):
    for version in some_versions(history):
        model = history.store.load(version)
        machine, given = model.machine, history.given[version.number]
        sequences = [s for data in given for s in history.case.sequences(model, data)]
        sure, doubtful = walk(machine, sequences)
        seen = np.zeros_like(machine.counts)
        for cell, times in sure.items():
            seen[cell] = times
        total = sum(map(len, sequences))
        assert version.entropy_rate == pytest.approx(entropy_rate(machine.counts), abs=1e-9)
        # A reduction without the model's data or run may estimate counts, and then says how many.
        estimated = version.provenance.details.get("estimated", 0)
        if machine.traces:
            assert (seen.sum(axis=0) == machine.counts.sum(axis=0)).all()
            assert np.maximum(seen - machine.counts, 0).sum() <= estimated
            continue
        # Only symbols near the start of a sequence may be skipped, or counted in another state.
        unsure = max(doubtful, 32 * len(sequences) if len(sequences) < 9 else 0.25 * total)
        assert total - unsure <= machine.counts.sum() <= total
        assert np.maximum(seen - machine.counts, 0).sum() <= unsure + estimated


def test_every_version_scores_as_its_record_says(history):
    for version in some_versions(history):
        model, given = history.store.load(version), history.given[version.number]
        sequences = [s for data in given for s in history.case.sequences(model, data)]
        bits = np.concatenate([model.surprisal(data) for data in given])
        # Finding the state costs up to its entropy for each sequence, and smoothing a little more.
        finding = len(sequences) * (model.machine.complexity + 8) * (not model.machine.traces)
        smoothing = 0.03 + 2 * np.count_nonzero(model.machine.counts) / len(bits)
        assert -0.05 < bits.mean() - version.entropy_rate < finding / len(bits) + smoothing


def test_every_step_has_its_cost_and_every_run_its_distance(history):
    versions = {version.number: version for version in history.store.versions("m")}
    for version in versions.values():
        if version.parent is not None:
            change = version.entropy_rate - versions[version.parent].entropy_rate
            assert version.cost == pytest.approx(change, abs=1e-9)
    assert None not in [versions[run.last].distance for run in history.store.runs("m")]


def test_the_learnt_distance_is_that_to_the_data(history):
    last = history.store.version(f"m:{history.store.runs('m')[0].last}")
    model = history.store.load(last)
    assert last.distance == pytest.approx(ps.distance(model, history.given[1][0]), abs=1e-9)


def test_the_provenance_lists_the_data_in_the_counts(history):
    store, held = history.store, history.data
    for data in {id(data): data for given in history.given.values() for data in given}.values():
        assert bool(store.trained_on(data)) == any(data is piece for piece in held)


def test_the_history_verifies_copies_and_reproduces(history):
    store = history.store
    assert store.verify() == []
    with ps.open(":memory:") as other:
        other.absorb(store.dump("m"))
        assert other.verify(expect=store.checkpoint()) == []
    report = store.reproduce("m", *history.data, *getattr(history, "measured", []))
    assert report.ok, report


def test_the_database_answers_as_the_machine_does(history):
    store, machine = history.store, history.head.machine
    codes = range(len(machine.alphabet) - machine.traces)
    for word in itertools.product(codes, repeat=2):
        chance = naive.word_probability(machine, word)
        spelt = ", ".join(str(machine.alphabet[code]) for code in word)
        assert store.count(f"emits({spelt})") == (chance > 0)
        near = f"prob({spelt}) >= {chance - 1e-9:.12f} and prob({spelt}) <= {chance + 1e-9:.12f}"
        assert store.count(near) == 1
        symbols = [machine.alphabet[code] for code in word]
        starts = machine.state_ids if machine.traces else [None]  # a trace's default is its start
        assert any(store.follow("m", symbols, start) for start in starts) == (chance > 0)

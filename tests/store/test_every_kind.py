"""Every kind of model that a release stored or exported opens whole, and still works."""

import gzip
import json

import numpy as np
import pytest

import pfsastore as ps
from tests.store.every_kind import KINDS, recipes, seen

REVISIONS = sorted({file.name.partition(".")[0] for file in KINDS.iterdir()})
NAMES = list(recipes())


@pytest.fixture(scope="module", params=REVISIONS)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    for file in KINDS.glob(f"{request.param}.*"):
        (folder / file.stem.partition(".")[2]).write_bytes(gzip.decompress(file.read_bytes()))
    return folder


@pytest.fixture(scope="module")
def held(folder):
    return json.loads((folder / "held.json").read_text())


@pytest.fixture(scope="module")
def kept(folder):
    with ps.open(folder / "store.sqlite") as store:
        store.upgrade()
        yield store


def test_the_store_and_its_copy_hold_what_was_saved(kept, held, store):
    for name in NAMES:
        kept.copy(name, store)
    for each in kept, store:
        assert each.verify(expect=held["checkpoint"]) == []
        assert seen(each) == held["versions"]


@pytest.mark.parametrize("name", NAMES)
def test_each_model_scores_as_well_as_it_did(kept, held, name):
    source, _ = recipes()[name]
    assert -0.02 < kept.load(name).log_loss(source(1)) - held["losses"][name] < 0.003


@pytest.mark.parametrize("name", NAMES)
def test_each_model_watches(kept, name):
    model, data = kept.load(name), recipes()[name][0](1)
    assert len(model.anomalies(data)) <= 3
    if model.mode == "traces":
        assert len(model.anomalies([data[0][::-1], *data], top=1)) == 1
    elif model.symbolizer is not None:
        data[1000:1300] = 40.0
        worst = model.anomalies(data)[0]
        assert worst.start < 1300
        assert worst.stop > 1000
        assert model.monitor().feed(data).flagged[1000:1300].any()
    else:
        assert model.anomalies([*data[:1000], *[data[0], data[-1]] * 5, "?", *data[1000:]])


@pytest.mark.parametrize("name", NAMES)
def test_each_model_takes_an_update(kept, held, name, tmp_path):
    with ps.open(tmp_path / "copy.db") as copy:
        kept.copy(name, copy)
        before = copy.load(name)
        copy.save(name, ps.update(before, recipes()[name][0](3)))
        assert np.sum(copy.load(name).machine.counts) > 1.4 * np.sum(before.machine.counts)
        assert copy.verify(expect={name: held["checkpoint"][name]}) == []


def test_the_exported_histories_import(folder, held, store):
    for file in "history.json", "signal_history.json":
        store.absorb(ps.import_file(folder / file))
    names = "traces", "default"
    assert store.verify(expect={name: held["checkpoint"][name] for name in names}) == []
    assert seen(store) == {
        ref: version for ref, version in held["versions"].items() if ref.split(":")[0] in names
    }


@pytest.mark.parametrize("ending", ["json", "graphml", "csv"])
def test_the_exported_model_imports(folder, kept, ending):
    assert ps.import_file(folder / f"model.{ending}") == kept.load("default")


def test_the_exported_run_imports(folder, kept, store):
    run = ps.import_file(folder / "run.json")
    assert run.steps == kept.load_run("causal").steps
    store.save("causal", run)
    assert store.verify() == []

"""A store with a model of every symbolizer, method and mode, beside what each one answers."""

import gzip
import json
import tempfile
from pathlib import Path

import numpy as np

import pfsastore as ps
from tests.store.fixture import FOLDER, contents

KINDS = FOLDER / "every_kind"


def wave(seed, n=3_000):
    noise = np.random.default_rng(seed).normal(0, 0.1, n)
    return np.sin(np.arange(n) / 6) + noise


def two_waves(seed):
    return np.column_stack([wave(seed), np.roll(wave(seed + 100), 9)])


def even_runs(seed):
    """Ones come in pairs, so no finite context gives the state."""
    pieces = np.random.default_rng(seed).choice(["0", "11"], 4_000)
    return "".join(pieces)


def stays(seed):
    rng = np.random.default_rng(seed)
    return np.repeat(np.arange(600) % 3, rng.integers(2, 7, 600))


def tickets(seed):
    rounds = np.random.default_rng(seed).integers(0, 4, 300)
    return [["open", *["work", "wait"] * n, "close"] for n in rounds]


def short_waves(seed):
    return [wave(seed + k, 40 + k) for k in range(40)]


def recipes():
    """For each name: the source of its data, and the arguments of `learn`."""
    small = {"method": "tree", "max_depth": 2}
    return {
        "default": (wave, {"max_depth": 3}),
        "quantile": (wave, {"symbolizer": ps.Quantile(3), **small}),
        "uniform": (wave, {"symbolizer": ps.Uniform(3), **small}),
        "edges": (wave, {"symbolizer": ps.Edges([-0.5, 0.5]), **small}),
        "sfnn": (wave, {"symbolizer": ps.Sfnn(2), **small}),
        "sax": (wave, {"symbolizer": ps.Sax(3, segment=3), **small}),
        "wavelet": (wave, {"symbolizer": ps.Wavelet(3), **small}),
        "windows": (wave, {"method": "dwell", "symbolizer": ps.GmmWindows(2, length=8)}),
        "channels": (two_waves, small),
        "signal traces": (short_waves, {"symbolizer": ps.Quantile(2), "traces": True, **small}),
        "signal jumps": (wave, {"method": "jump", "symbolizer": ps.Quantile(3)}),
        "auto": (even_runs, {}),
        "causal": (even_runs, {"method": "causal"}),
        "dmarkov": (even_runs, {"method": "dmarkov", "max_depth": 4, "eta": 0.02}),
        "fixed": (even_runs, {"method": "fixed", "depth": 2}),
        "jump": (stays, {"method": "jump"}),
        "dwell": (stays, {"method": "dwell"}),
        "runs": (stays, {"method": "runs"}),
        "traces": (tickets, {"traces": True}),
    }


def seen(store):
    return contents(store, lambda symbolizer: symbolizer.kind)


def main(revision):
    KINDS.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with ps.open(folder / "store.sqlite", author="fixture") as store:
            losses = {}
            for name, (source, options) in recipes().items():
                store.save(name, ps.learn(source(0), **options))
                losses[name] = store.load(name).log_loss(source(1))
            store.save("traces", ps.update(store.load("traces"), tickets(2)))
            store.save("traces", ps.reduce(store.load("traces"), max_states=3))
            store.alias("traces^2", "prod")
            losses["traces"] = store.load("traces").log_loss(tickets(1))
            held = {"checkpoint": store.checkpoint(), "versions": seen(store), "losses": losses}
            (folder / "held.json").write_text(json.dumps(held))
            ps.export(store.dump("traces"), folder / "history.json")
            ps.export(store.dump("default"), folder / "signal_history.json")
            ps.export(store.load_run("causal"), folder / "run.json")
            for ending in "json", "graphml", "csv":
                ps.export(store.load("default"), folder / f"model.{ending}")
        for file in folder.iterdir():
            packed = gzip.compress(file.read_bytes(), mtime=0)
            (KINDS / f"{revision}.{file.name}.gz").write_bytes(packed)

"""Commands as whole processes, beside `mlflow --help` if that is on the PATH."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import public_data, seconds, table, timed

_FILES = {
    "lambda": ["sequences/lambda_virus.fa"],
    "machine": ["anomaly_nab/machine_temperature_system_failure.csv", "--column", "value"],
}
_MEGABYTE = 1 << (20 if sys.platform == "darwin" else 10)  # in the unit of ru_maxrss


def _run(command, env):
    """Run a process, and return its peak memory."""
    with subprocess.Popen(
        command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as p:
        _, status, usage = os.wait4(p.pid, 0)
        assert not status, command
    return f"{usage.ru_maxrss / _MEGABYTE:.0f} MB"


def _time(command, compiled=True, **env):
    """Median seconds and peak memory. Unless `compiled`, each run finds no kernel on disk."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "MLFLOW_DISABLE_TELEMETRY": "true"} | env

    def run():
        with tempfile.TemporaryDirectory() as empty:
            return _run(command, env if compiled else env | {"NUMBA_CACHE_DIR": empty})

    run()
    return timed(run, repeats=3)


def _first_calls(ours, folder):
    small, genome = folder / "small.txt", folder / "genome.fa"
    ours("sample", "demo", "-n", "1000", "-o", small, "--overwrite")
    bases = np.random.default_rng(0).choice(list("ACGT"), 30_000, p=[0.3, 0.2, 0.2, 0.3])
    genome.write_text(">random\n" + "".join(bases) + "\n")
    ours("learn", small, "--name", "small")
    commands = {
        "`list`": ["list"],
        "`score`, 1,000 symbols": ["score", "small", small],
        "`diff`": ["diff", "demo~2", "demo"],
        "`forecast`, 10 steps": ["forecast", "small", small, "--horizon", "10"],
        "`sample`, 1,000 symbols": ["sample", "small", "-n", "1000"],
        "`learn`, 30,000 bases": ["learn", genome, "--name", "genome"],
        "`demo`": ["demo"],
    }
    times = {name: ours(*command, compiled=False) for name, command in commands.items()}
    for name, (time, memory) in times.items():
        yield name, seconds(time), f"{time / times['`list`'][0]:.1f}", memory


def _main_job(ours):
    for name, (file, *options) in _FILES.items():
        data = [str(public_data() / file), *options]
        commands = [
            ["learn", *data, "--name", name],
            ["log", name],
            ["diff", f"{name}~5", name],
            ["rollback", f"{name}:2"],
            ["score", name, *data],
        ]
        yield name, *(seconds(ours(*command)[0]) for command in commands)


def _ours(folder, *args, compiled=True):
    command = [sys.executable, "-m", "pfsastore", *args]
    return _time(command, compiled, PFSASTORE_URL=f"{folder}/models.db")


def main():
    with tempfile.TemporaryDirectory() as folder:
        ours = partial(_ours, folder)
        times = {f"pfsastore {command}": ours(command)[0] for command in ("demo", "list", "--help")}
        rows = [(command, seconds(time)) for command, time in times.items()]
        if mlflow := shutil.which("mlflow"):
            theirs = _time([mlflow, "--help"])[0]
            ratio = theirs / times["pfsastore list"]
            rows.append(("mlflow --help", f"{seconds(theirs)}, {ratio:.1f} times `list`"))
        table("Whole processes", ["command", "time"], rows)
        header = ["command", "time", "times `list`", "peak memory"]
        table("With nothing compiled yet", header, _first_calls(ours, Path(folder)))
        if public_data():
            header = ["file", "learn", "log", "diff", "rollback", "score"]
            table("From a real file to a rollback", header, _main_job(ours))


if __name__ == "__main__":
    main()

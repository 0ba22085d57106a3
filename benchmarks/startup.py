"""Commands as whole processes, beside `mlflow --help` if that is on the PATH."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import partial

from benchmarks.timing import public_data, seconds, table, timed

_FILES = {
    "lambda": ["sequences/lambda_virus.fa"],
    "machine": ["anomaly_nab/machine_temperature_system_failure.csv", "--column", "value"],
}


def _time(command, **env):
    """Median seconds, after one run that fills the caches."""
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "MLFLOW_DISABLE_TELEMETRY": "true"} | env
    run = partial(subprocess.run, command, env=env, check=True, capture_output=True)
    run()
    return timed(run, budget=6.0)[0]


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
        yield name, *(seconds(ours(*command)) for command in commands)


def main():
    with tempfile.TemporaryDirectory() as folder:

        def ours(*args):
            command = [sys.executable, "-m", "pfsastore", *args]
            return _time(command, PFSASTORE_URL=f"{folder}/models.db")

        times = {f"pfsastore {command}": ours(command) for command in ("demo", "list", "--help")}
        rows = [(command, seconds(time)) for command, time in times.items()]
        if mlflow := shutil.which("mlflow"):
            theirs = _time([mlflow, "--help"])
            ratio = theirs / times["pfsastore list"]
            rows.append(("mlflow --help", f"{seconds(theirs)}, {ratio:.1f} times `list`"))
        table("Whole processes", ["command", "time"], rows)
        if public_data():
            header = ["file", "learn", "log", "diff", "rollback", "score"]
            table("From a real file to a rollback", header, _main_job(ours))


if __name__ == "__main__":
    main()

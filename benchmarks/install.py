"""The time to install, beside the time that the first demo spends compiling."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.timing import seconds, table, timed


def main():
    with tempfile.TemporaryDirectory() as folder:

        def once(*command):
            run = partial(subprocess.run, command, cwd=folder, check=True, capture_output=True)
            return timed(run, repeats=1)[0]

        programs = Path(folder, "venv/bin")
        once(sys.executable, "-m", "venv", "venv")
        install = once(programs / "pip", "install", Path(__file__).parents[1])
        first, second = (once(programs / "pfsastore", "demo") for _ in range(2))
    row = *map(seconds, (install, first, second)), f"{(first - second) / install:.2f}"
    table("First use", ["pip install .", "first demo", "second demo", "compiling / install"], [row])


if __name__ == "__main__":
    main()

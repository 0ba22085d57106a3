"""Run each benchmark, or those named, in a process of its own."""

import platform
import subprocess
import sys

from pfsastore.threads import cores

ALL = [
    "learning",
    "auto",
    "kernels",
    "merging",
    "store",
    "search",
    "trust",
    "startup",
    "install",
    "signals",
    "anomalies",
    "reading",
    "browser",
    "scale",
]

print(f"Python {platform.python_version()}, {platform.platform()}, {cores()} cores", flush=True)
names = sys.argv[1:] or ALL
sys.exit(max(subprocess.call([sys.executable, "-m", f"benchmarks.{name}"]) for name in names))

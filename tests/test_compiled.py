"""Kernels run plain or compiled, and no stale machine code is ever used."""

import os
import subprocess
import sys

CALLEE = """
from pfsastore.compiled import kernel
@kernel
def scaled(x):
    return x * {}
"""
CALLER = """
import sys
import callee
from constants import OFFSET
from pfsastore.compiled import kernel
@kernel(steps=lambda n: n)
def total(n):
    result = OFFSET
    for k in range(n):
        result += callee.scaled(k)
    return result
print(total(int(sys.argv[1])), "numba" in sys.modules)
"""


def run(folder, n, factor, offset=0):
    (folder / "callee.py").write_text(CALLEE.format(factor))
    (folder / "constants.py").write_text(f"OFFSET = {offset}")
    (folder / "caller.py").write_text(CALLER)
    command = [sys.executable, "-B", str(folder / "caller.py"), str(n)]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    return subprocess.check_output(command, text=True, env=environment).split()


def test_small_work_needs_no_compiler(tmp_path):
    assert run(tmp_path, 100, factor=2) == ["9900", "False"]


def test_middling_work_waits_for_no_compiler_but_takes_a_cached_kernel(tmp_path):
    assert run(tmp_path, 500_000, factor=1)[1] == "False"
    assert run(tmp_path, 2_000_000, factor=1)[1] == "True"
    assert run(tmp_path, 500_000, factor=1)[1] == "True"


def test_a_change_in_another_file_recompiles_its_callers(tmp_path):
    n = 2 * 10**6
    triangle = n * (n - 1) // 2
    assert run(tmp_path, n, factor=2) == [str(2 * triangle), "True"]
    assert run(tmp_path, n, factor=3) == [str(3 * triangle), "True"]
    assert run(tmp_path, n, factor=3, offset=7) == [str(3 * triangle + 7), "True"]

"""The package as users get it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

pytestmark = pytest.mark.skipif(
    os.environ.get("PFSASTORE_TEST_INSTALL") != "1",
    reason="builds packages, which needs the network; set PFSASTORE_TEST_INSTALL=1",
)


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def installed(requirement, folder):
    """A new environment with this package alone. It borrows the dependencies of this one."""
    run(sys.executable, "-m", "venv", "--without-pip", folder)
    python = folder / "bin/python"
    run(sys.executable, "-m", "pip", "--python", python, "install", "--no-deps", requirement)
    site = next(folder.glob("lib/python*/site-packages"))
    (site / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(python, "-c", "import pfsastore; print(pfsastore.__file__)", cwd=folder)
    assert Path(where.strip()).is_relative_to(site)
    return site


def demo(folder, **environment):
    options = {"cwd": folder, "env": os.environ | environment}
    assert "rollback" in run(folder / "bin/pfsastore", "demo", **options)
    run(folder / "bin/pfsastore", "verify", **options)
    run(folder / "bin/pfsastore", "report", "demo", "-o", "audit.html", **options)
    assert "<svg" in (folder / "audit.html").read_text()


def test_a_wheel_runs_the_demo_from_a_read_only_install(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, ROOT)
    site = installed(next(tmp_path.glob("*.whl")), tmp_path / "env")
    # Permissions do not stop root, but a file in the way of each cache folder stops anyone.
    for folder in {path.parent for path in (site / "pfsastore").rglob("*.py")}:
        shutil.rmtree(folder / "__pycache__", ignore_errors=True)
        (folder / "__pycache__").touch()
    demo(tmp_path / "env", XDG_CACHE_HOME=str(tmp_path / "cache"))
    assert list((tmp_path / "cache").rglob("*.nbi"))


def test_an_install_from_git_runs_the_demo(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("this copy is no git checkout")
    installed(f"git+{ROOT.as_uri()}", tmp_path / "env")
    demo(tmp_path / "env")

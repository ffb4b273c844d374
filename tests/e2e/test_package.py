"""The .deb, on a machine with systemd and Slurm; and the quickstart, from a fresh clone."""

import re
import shlex
import subprocess

import pytest

from harness import CACHE, PYTHON, REPOSITORY, execute, need

pytestmark = pytest.mark.full


def test_the_package_under_systemd_and_slurm(build, tmp_path):
    execute("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("spind_*.deb")
    command = ["env", f"SPIND_PACKAGE={package}", PYTHON, "-m", "pytest", "--tb=short",
               "-p", "no:cacheprovider", "--durations=0", REPOSITORY / "tests/vm/test_node.py"]
    done = subprocess.run([REPOSITORY / "tests/vm/boot", "--systemd", need(CACHE / "linux-6.1"),
                           shlex.join(map(str, command))],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=3000)
    print(done.stdout)
    assert done.returncode == 0 and re.search(r"= \d+ passed in", done.stdout)


def test_the_quickstart_from_a_fresh_clone(tmp_path):
    execute("git", "-c", "safe.directory=*", "clone", REPOSITORY, tmp_path / "clone")
    done = subprocess.run(["deploy/quickstart"], cwd=tmp_path / "clone", capture_output=True,
                          text=True, timeout=1500)
    assert done.returncode == 0 and "OpenBLAS's idle pool wastes" in done.stderr, done.stderr

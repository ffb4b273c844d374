"""The same binaries, and the core of these tests, on other kernels."""

import re
import shlex
import subprocess

import pytest

from harness import CACHE, PYTHON, REPOSITORY, need


@pytest.mark.parametrize("kernel, selection", [
    ("6.1", "states_match or (counts_and_shapes and openblas)"),
    pytest.param("6.1", "", marks=pytest.mark.full),
    pytest.param("6.12", "", marks=pytest.mark.full),
], ids=["6.1-quick", "6.1", "6.12"])
def test_core(build, kernel, selection):
    command = [PYTHON, "-m", "pytest", REPOSITORY / "tests/e2e", "--build", build, "-m", "core",
               "-k", selection, "--durations=5"]
    done = subprocess.run([REPOSITORY / "tests/vm/boot", need(CACHE / f"linux-{kernel}"),
                           "uname -r; nproc; " + shlex.join(map(str, command))],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=3000)
    print(done.stdout)
    release, cpus, *_, summary = done.stdout.strip().splitlines()
    assert release.startswith(kernel + ".") and cpus == "4"
    assert done.returncode == 0 and re.match(r"\d+ passed, \d+ deselected in", summary)

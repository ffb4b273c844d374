"""The tests' own machinery cannot hide a fault."""

import shutil

import pytest

from harness import PYTHON, REPOSITORY, execute

FAILS_ONCE = """
import disturbance, pytest
turns = []
disturbance.read = lambda: disturbance.Reading(len(turns), {stolen} * len(turns), 0, {{}})
{mark}
def test():
    turns.append(1)
    assert len(turns) > 1"""


@pytest.mark.parametrize("mark, stolen, repeated", [
    ("@pytest.mark.clocked", 0.3, True), ("@pytest.mark.clocked", 0.01, False), ("", 0.3, False)])
def test_only_a_disturbed_measurement_is_repeated(folder, mark, stolen, repeated):
    for name in ("disturbance.py", "pytest.ini"):
        shutil.copy(REPOSITORY / "tests/e2e" / name, folder)
    (folder / "test_once.py").write_text(FAILS_ONCE.format(mark=mark, stolen=stolen))
    done = execute(PYTHON, "-m", "pytest", "-p", "disturbance", cwd=folder, check=False)
    assert (done.returncode == 0) == ("0.30 s of 1.0 s was stolen" in done.stdout) == repeated


@pytest.mark.parametrize("header, allowed", [
    ("lib/base/fd.h", True), ("client/own.h", True), ("daemon/base/types.h", False),
    ("../daemon/base/types.h", False)])
def test_the_build_refuses_an_include_that_points_the_wrong_way(folder, header, allowed):
    for name in ("lib/base/fd.h", "client/own.h", "daemon/base/types.h"):
        (folder / name).parent.mkdir(parents=True)
        (folder / name).touch()
    (folder / "client/main.cc").write_text(f'#include "{header}"\n')
    done = execute("cmake", f"-DROOT={folder}", "-DFOLDER=client", "-DALLOWED=lib/base/", "-P",
                   REPOSITORY / "cmake/check_includes.cmake", check=False)
    assert (done.returncode == 0) == (header not in done.stderr) == allowed

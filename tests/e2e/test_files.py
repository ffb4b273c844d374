"""The daemon lets go of a job's files when the job does, and still has their names.

Each job ends by unmounting the file system that held its code, and fails if that stays busy.
"""

import pytest

from harness import EMULATED, LIBRARIES, PYTHON, SANITIZED, SETTLE, seconds
from runtimes import JOBS


@pytest.fixture
def use_files(spinctl, folder):
    def run(case, *arguments):
        (folder / "small").mkdir()
        patience = {"PATIENCE": "60"} if EMULATED or SANITIZED else {}
        return spinctl.profile("unshare", "--mount", PYTHON, JOBS / "files.py", case,
                               folder / "small", *arguments, env={**SETTLE, **patience})[0]

    return run


@pytest.mark.clocked
@pytest.mark.brisk
def test_deleted_programs_do_not_fill_a_small_disk(use_files, spinctl, workloads):
    use_files("copies", 20, workloads / "spin", "pause", 0.05)
    assert seconds(spinctl.folded(), state="spin") > 0


@pytest.mark.core
@pytest.mark.needs("calls")
def test_a_probed_library_is_released_when_unloaded_and_probed_when_loaded_again(use_files):
    profile = use_files("blas", LIBRARIES / "blas/libblas.so.3", 2)
    assert [(call["routine"], call["count"]) for call in profile["calls"]] == [("dgemm", 20)]
    assert "loaded again" in profile["processes"][0]["probed"][0]["error"]


def test_a_child_does_not_keep_what_its_parent_has_just_unloaded(use_files):
    assert len(use_files("forked", LIBRARIES / "blas/libblas.so.3")["processes"]) == 2


@pytest.mark.brisk
@pytest.mark.parametrize("count", [500, pytest.param(10_000, marks=pytest.mark.full)])
def test_the_last_of_many_deleted_libraries_has_its_names(use_files, count):
    names = [one["frame"]["name"] for one in use_files("kernels", count)["functions"]]
    assert "kernel_00000" in names

"""Other builds, and these tests again: with each kernel feature off, and under sanitizers."""

import os
import subprocess

import pytest

from harness import FEATURES, PYTHON, REPOSITORY

pytestmark = pytest.mark.full


def again(build, variable, value, *options):
    subprocess.run([PYTHON, "-m", "pytest", REPOSITORY / "tests/e2e", "--build", build,
                    "--tb=short", "-p", "no:cacheprovider", *options],
                   env={**os.environ, variable: value}, check=True)


def make(folder, *options):
    subprocess.run(["bash", "-ec", 'source "$0/deploy/packages.sh"; build "$0" "$@"', REPOSITORY,
                    folder, *options], check=True)


def test_every_file_compiles_by_itself(build):
    """The usual build compiles each folder as one unit, which hides missing includes."""
    make(build / "separate", "-DSPIND_TESTS=ON", "-DSPIND_UNITY=OFF", "-DSPIND_WERROR=ON",
         "-DCMAKE_BUILD_TYPE=None")


def test_the_fuzzers_find_nothing(build):
    make(build / "fuzz", "-DSPIND_FUZZ=ON", "-DCMAKE_CXX_COMPILER=clang++")
    subprocess.run(["ctest", "--test-dir", build / "fuzz", "--output-on-failure",
                    "--no-tests=error", "--parallel", str(os.cpu_count())], check=True)


@pytest.mark.parametrize("feature", FEATURES)
def test_the_core_without_a_feature(build, feature):
    again(build, "SPIND_WITHOUT", feature, "-m", "core")


@pytest.mark.parametrize("sanitizers, selection", [
    ("address,undefined", "not test_kernels and not test_package"),
    ("thread", "test_daemon or test_remote or test_jobs or test_faults or test_calls"
               " or test_isolation"),
], ids=["address", "thread"])
def test_under_sanitizers(build, sanitizers, selection):
    own = build / sanitizers.split(",")[0]
    make(own, "-DSPIND_TESTS=ON", f"-DSPIND_SANITIZE={sanitizers}")
    subprocess.run(["ctest", "--test-dir", own, "--output-on-failure", "-R", "unit"], check=True)
    again(own, "SPIND_SANITIZED", sanitizers, "-k", selection)

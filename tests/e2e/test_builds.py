"""These tests again: with each kernel feature off, and in the builds with sanitizers."""

import os
import subprocess

import pytest

from harness import FEATURES, PYTHON, REPOSITORY

pytestmark = pytest.mark.full


def again(build, variable, value, *options):
    subprocess.run([PYTHON, "-m", "pytest", REPOSITORY / "tests/e2e", "--build", build,
                    "--tb=short", "-p", "no:cacheprovider", *options],
                   env={**os.environ, variable: value}, check=True)


@pytest.mark.parametrize("feature", FEATURES)
def test_the_core_without_a_feature(build, feature):
    again(build, "SPIND_WITHOUT", feature, "-m", "core")


@pytest.mark.parametrize("sanitizers, selection", [
    ("address,undefined", "not test_kernels and not test_package"),
    ("thread", "test_daemon or test_remote or test_jobs or test_faults or test_calls"),
], ids=["address", "thread"])
def test_under_sanitizers(build, sanitizers, selection):
    own = build / sanitizers.split(",")[0]
    subprocess.run(["bash", "-ec", 'source "$0/deploy/packages.sh"; build "$0" "$@"', REPOSITORY,
                    own,
                    "-DSPIND_TESTS=ON", f"-DSPIND_SANITIZE={sanitizers}"], check=True)
    subprocess.run(["ctest", "--test-dir", own, "--output-on-failure", "-R", "unit"], check=True)
    again(own, "SPIND_SANITIZED", sanitizers, "-k", selection)

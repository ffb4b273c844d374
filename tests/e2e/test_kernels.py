"""The same binaries, and the core of these tests, on other kernels."""

import re
import shlex
import subprocess

import pytest

from harness import CACHE, PYTHON, REPOSITORY, need


@pytest.mark.parametrize("kernel, selection", [
    ("5.10", "states_match or (counts_and_shapes and openblas)"),
    pytest.param("5.10", "", marks=pytest.mark.full),
    pytest.param("6.1", "", marks=pytest.mark.full),
    pytest.param("6.12", "", marks=pytest.mark.full),
], ids=["5.10-quick", "5.10", "6.1", "6.12"])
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


def boot(kernel, command):
    done = subprocess.run([REPOSITORY / "tests/vm/boot", need(CACHE / f"linux-{kernel}"), command],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=600)
    assert done.returncode == 0, done.stdout
    return done.stdout


@pytest.mark.full
def test_a_user_read_is_seen_to_be_safe_on_a_kernel_with_the_fix(build):
    assert "PASSED  ] 1 test" in boot("6.1", f"{build}/tests/unit_tests --gtest_filter=UserReads.*")


@pytest.mark.full
def test_what_stops_the_daemon_is_said_in_one_line(build):
    daemon = f"{build}/bin/spind --socket /run/s"
    hidden = "mount -t tmpfs none /sys/kernel/btf; mount -t tmpfs none /boot"
    lines = boot("5.10", f"""
        (ulimit -l 64; setpriv --bounding-set -sys_resource {daemon})
        cp /sys/kernel/btf/vmlinux /run/btf
        unshare --mount sh -c '{hidden}; {daemon}; cp /run/btf /boot/vmlinux-$(uname -r)
            {build}/bin/spinctl run -- sleep 0.1 2>&1 | grep "s wall\\|spinctl:"'
        mount -t securityfs none /sys/kernel/security
        echo confidentiality > /sys/kernel/security/lockdown; ! {daemon}""").splitlines()
    expected = ["64 KB of memory may be locked", "supply the file as /boot/vmlinux-5.10", "s wall",
                "lockdown=integrity"]
    assert len(lines) == len(expected) and all(map(str.__contains__, lines, expected)), lines

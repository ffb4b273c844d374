"""JIT code has whole stacks, one frame for each function, names where it gives them, and spin."""

import json
import pathlib

import pytest
from pytest import approx

from harness import NOBODY, as_user, conda, execute, seconds
from runtimes import JOBS, line_of

pytestmark = [pytest.mark.clocked, pytest.mark.brisk, pytest.mark.needs("user-stacks")]


def jit_of(profile):
    (found,) = [one for one in profile["libraries"] if one["path"] == "[anonymous]"]
    return found


def assert_whole_and_read(profile, share=0.95):
    assert profile["sampling"]["rooted_s"] > share * profile["time"]["work_s"]
    assert profile["sampling"]["unclassified_s"] < 0.05 * profile["time"]["work_s"]


@pytest.mark.parametrize("names", ["none", "perf-map", "jitdump", "debugger"])
def test_a_function_without_a_frame_pointer(spinctl, workloads, folder, names):
    profile, (told,) = spinctl.profile(*as_user(NOBODY), workloads / "jit", names, "work",
                                       cwd=folder)
    pathlib.Path(f"/tmp/perf-{profile['pid']}.map").unlink(missing_ok=True)
    name = f"[JIT]+{told['inner']:#x}" if names == "none" else "compiled at run time"
    outer = f"[JIT]+{told['inner'] - 32:#x}"
    assert seconds(spinctl.folded(), "_start", "main", outer, name, state="work",
                   whole=True) == approx(told["cpu"], rel=0.1)
    assert_whole_and_read(profile)
    report = " ".join(spinctl("report", spinctl.saved).stdout.split())
    assert ("is in JIT code that has no names" in report) == (names == "none")
    assert "could not be read" not in report
    assert "imul rax, rdi" in spinctl("annotate", spinctl.saved).stdout


def test_its_poll_loop_is_spin(spinctl, workloads):
    profile, (told,) = spinctl.profile(workloads / "jit", "none", "spin")
    assert profile["time"]["spin_s"] == approx(told["cpu"], rel=0.1)


def test_numba(spinctl):
    profile, (told,) = spinctl.profile(conda("numba", "bin/python"), JOBS / "compiled.py", "numba")
    line = f"<module> (compiled.py:{line_of('compiled.py', 'runs it')})"
    assert seconds(spinctl.folded(), "_start", line, "__main__::smooth", state="work",
                   whole=True) == approx(told["cpu"], rel=0.1)
    listing = json.loads(spinctl("annotate", spinctl.saved, "--json").stdout)
    assert "smooth" in listing["function"] and listing["loops"][0]["scalar"]


@pytest.mark.full
def test_xla(spinctl):
    profile, (told,) = spinctl.profile(conda("xla", "bin/python"), JOBS / "compiled.py", "xla")
    assert_whole_and_read(profile)
    assert jit_of(profile)["seconds"] > 0.3 * told["cpu"]
    assert jit_of(profile)["unnamed_s"] < 0.1 * jit_of(profile)["seconds"]


def assert_named_by_the_advised_setting(spinctl, command, expected, folder):
    profile, _ = spinctl.profile(*command)
    assert_whole_and_read(profile)
    name, value = jit_of(profile)["setting"].split("=")
    assert f"{name}={value}" in spinctl("report", spinctl.saved).stdout
    profile, _ = spinctl.profile(*command, env={name: value, "JITDUMPDIR": str(folder)})
    pathlib.Path(f"/tmp/perf-{profile['pid']}.map").unlink(missing_ok=True)
    assert expected in profile["functions"][0]["frame"]["name"]
    assert jit_of(profile)["unnamed_s"] < 0.1 * jit_of(profile)["seconds"]


@pytest.mark.full
def test_julia(spinctl, folder):
    script = "@noinline function orbit(n) x = 0.1; for _ in 1:n x = 3.9x * (1 - x) end; x end\n" \
             "println(orbit(600_000_000))"
    assert_named_by_the_advised_setting(
        spinctl, [conda("julia", "bin/julia"), "--startup-file=no", "-e", script], "orbit", folder)


@pytest.mark.full
def test_onednn(spinctl, folder):
    home = conda("xla", "")
    execute("g++", "-O2", JOBS / "convolve.cc", f"-I{home}/include", f"-L{home}/lib", "-ldnnl",
            f"-Wl,-rpath,{home}/lib", "-o", folder / "convolve")
    assert_named_by_the_advised_setting(spinctl, ["env", "OMP_NUM_THREADS=1", folder / "convolve"],
                                        "jit", folder)

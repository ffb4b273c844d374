"""`--time` counts and times functions. Each job times its own calls, and the tests compare."""

import os
import pathlib
import subprocess

import pytest
from pytest import approx

from harness import EMULATED, NOBODY, PYTHON, as_user, error_of, execute, truths, until
from runtimes import JOBS

pytestmark = [pytest.mark.needs("calls", "user-stacks"), pytest.mark.brisk]


def run_timed(spinctl, patterns, *command, **options):
    flags = [word for pattern in patterns for word in ("--time", pattern)]
    done = spinctl("run", "-o", spinctl.saved, *flags, "--", *command, **options)
    print(spinctl("calls", spinctl.saved).stdout)
    return spinctl.json("report", spinctl.saved), done


def time_one(spinctl, workloads, name, *arguments, pattern=None):
    profile, done = run_timed(spinctl, [pattern or name], workloads / "timed", name, *arguments)
    (timed,), (told,) = profile["timed"], truths(done.stdout)
    return timed, told


def exactly(timed):
    assert not timed["estimated"] and not timed["lower_bound"]
    assert sum(one["count"] for one in timed["histogram"]) == timed["count"] - timed["untimed"]
    return timed["count"], timed["untimed"]


@pytest.mark.core
@pytest.mark.clocked
def test_every_figure_of_a_function(spinctl, workloads):
    each = 0.005 if EMULATED else 0.0005
    timed, told = time_one(spinctl, workloads, "Advance", 211, each, pattern="Solver::Advance")
    assert timed["name"] == "mesh::Solver::Advance(double, bool)" and exactly(timed) == (211, 0)
    for key in ("seconds", "min_s", "max_s"):
        assert timed[key] == approx(told[key], rel=0.15 if EMULATED else 0.05), key
    assert timed["mean_s"] * 211 == approx(timed["seconds"]) == approx(sum(timed["time"].values()))
    assert timed["time"]["blocked_s"] == approx(0.1, rel=0.1)
    assert "CallOnce" in timed["callers"][0]["frame"]["name"]
    slowest = timed["slowest"]
    assert (slowest["reason"], slowest["callee"]["name"]) == ("sleep", "usleep")
    assert timed["slowest_start_s"] > 105 * 2 * each
    screen = spinctl("calls", spinctl.saved).stdout
    assert "mostly sleep in usleep" in " ".join(screen.split())
    assert max(map(len, screen.splitlines())) <= 80
    assert "Solver::Advance" in spinctl("report", spinctl.saved).stdout


@pytest.mark.clocked
@pytest.mark.parametrize("name, calls, untimed, share", [
    ("Recurse", 200, 0, 1), ("EndsInAJump", 40, 0, 1), ("Escape", 40, 20, 0.5)])
def test_awkward_ways_to_end(spinctl, workloads, name, calls, untimed, share):
    timed, told = time_one(spinctl, workloads, name, 40, 0.002)
    assert exactly(timed) == (calls, untimed)
    assert timed["seconds"] == approx(share * told["seconds"], rel=0.05 if share == 1 else 0.3)


def test_a_library_function_that_ends_by_jumping_through_the_plt(spinctl, folder):
    (folder / "ends.c").write_text("int inner(int x) { return x + 1; }\n"
                                   "int outer(int x) { return inner(2 * x); }")
    (folder / "main.c").write_text("int outer(int); int main() { return outer(1) + outer(2) - 8; }")
    execute("gcc", "-O2", "-shared", "-fPIC", "ends.c", "-o", folder / "libends.so", cwd=folder)
    execute("gcc", "main.c", folder / "libends.so", "-o", "main", cwd=folder)
    profile, _ = run_timed(spinctl, ["outer"], folder / "main")
    assert [exactly(one) for one in profile["timed"]] == [(2, 0)]


def test_exits_behind_a_table_of_jumps(spinctl, workloads):
    assert exactly(time_one(spinctl, workloads, "Choose", 60)[0]) == (60, 0)


def test_jumps_between_two_functions_are_one_call_of_each(spinctl, workloads):
    profile, _ = run_timed(spinctl, ["P?ng"], workloads / "timed", "Pong", 30)
    assert [exactly(one) for one in profile["timed"]] == [(30, 0)] * 2


def test_a_job_that_forks_all_the_time_stops_its_timing(spinctl):
    script = "import os, time\nfor _ in range(60):\n" \
             "    os.waitpid(os.fork() or time.sleep(0.02) or os._exit(0), 0)"
    profile, _ = run_timed(spinctl, ["PyCodec_*", "PyContext*"], PYTHON, "-c", script)
    assert any("Timing stopped early" in note for note in profile["notes"])
    assert profile["timed"] and all(one["lower_bound"] for one in profile["timed"])


def test_go_is_unharmed(spinctl, folder):
    execute("go", "build", "-o", folder / "steps", JOBS / "steps.go",
            env={"GOCACHE": str(folder / "cache")})
    profile, done = run_timed(spinctl, ["main.step"], folder / "steps")
    (timed,) = profile["timed"]
    assert done.stdout == "920\n"
    assert timed["count"] == 200 and 0 < timed["untimed"] < 200
    assert "counted but not timed" in spinctl("calls", spinctl.saved).stdout


def test_fortran_names_as_people_write_them(spinctl, folder):
    execute("gfortran", "-O1", "-g", "-fno-inline", JOBS / "heat.f90", "-o", "heat", cwd=folder)
    profile, _ = run_timed(spinctl, ["Heat::Relax", "Time_Step", "RELAX"], "env", "A=1", "./heat",
                           cwd=folder)
    assert {one["name"]: exactly(one) for one in profile["timed"]} == {
        "heat::relax": (200, 0), "time_step_": (200, 0)}


@pytest.mark.clocked
def test_a_function_that_is_called_too_often(spinctl, workloads):
    timed, told = time_one(spinctl, workloads, "Finish", 20_000, 0.0001)
    assert timed["estimated"] and not timed["lower_bound"] and timed["counted"] < 10_000
    assert (timed["count"], timed["seconds"]) == approx((20_000, told["seconds"]), rel=0.1)
    assert "~" in spinctl("calls", spinctl.saved).stdout
    timed, _ = time_one(spinctl, workloads, "Choose", 10_000_000)
    assert timed["estimated"] and timed["lower_bound"] and timed["count"] < 200_000


@pytest.mark.clocked
def test_kernels_that_are_compiled_loaded_and_deleted(daemon, folder):
    profile, done = run_timed(daemon, ["assemble", "solve", "proj*"], PYTHON,
                              JOBS / "generated_kernels.py", folder)
    timed = {one["name"]: one for one in profile["timed"] if "kernel.so" in one["library"]}
    for truth in truths(done.stdout):
        one = timed[truth["kernel"]]
        assert one["lower_bound"] and one["time"]["work_s"] == approx(truth["seconds"], abs=0.1)
        assert one["callers"][0]["frame"]["file"].endswith("generated_kernels.py")
    assert "so far" in done.stderr and not any("no native" in note for note in profile["notes"])


@pytest.mark.clocked
def test_a_running_job_and_the_probes_go_with_the_recording(daemon, start, workloads):
    job = start(workloads / "timed", "Finish", 100_000, 0.002)
    until(lambda: daemon.json("report", "--pid", job.pid)["functions"], "the job")
    code = pathlib.Path(f"/proc/{job.pid}/maps")
    daemon("record", "--pid", job.pid, "--duration", 1, "--time", "Finish", "-o", daemon.saved)
    profile = daemon.json("report", daemon.saved)
    (timed,) = profile["timed"]
    assert timed["seconds"] == approx(profile["wall_s"], rel=0.1) and timed["untimed"] <= 2
    assert timed["min_s"] == approx(0.002, rel=0.05) and not timed["estimated"]
    assert "[uprobes]" in code.read_text()

    def is_as_on_disk():
        line = next(line.split() for line in code.read_text().splitlines() if " r-xp " in line)
        first, end = (int(word, 16) for word in line[0].split("-"))
        with open(f"/proc/{job.pid}/mem", "rb") as memory, open(line[5], "rb") as file:
            return (os.pread(memory.fileno(), end - first, first)
                    == os.pread(file.fileno(), end - first, int(line[2], 16)))

    until(is_as_on_disk, "the breakpoints to go")
    recorder = start(*daemon.command, "record", "--pid", job.pid, "--time", "Finish", "-o",
                     daemon.saved, stderr=subprocess.PIPE)
    assert "recording" in recorder.stderr.readline() and not is_as_on_disk()
    recorder.kill()
    until(is_as_on_disk, "the breakpoints to go with a client that died")
    assert "another user" in error_of(daemon("record", "--pid", job.pid, "--time", "Finish", "-o",
                                             daemon.folder / "other", prefix=as_user(NOBODY),
                                             check=False))


def test_children_are_timed_and_said_to_be_late(spinctl, workloads):
    profile, _ = run_timed(spinctl, ["Finish"], "sh", "-c",
                           'for i in 1 2; do "$0" Finish 50 0.01; done; true', workloads / "timed")
    (timed,) = profile["timed"]
    assert timed["lower_bound"] and 80 <= timed["count"] <= 100


def test_patterns_that_name_nothing_too_much_or_inlined_code(spinctl, workloads, folder):
    job = [workloads / "timed", "Finish", 20, 0.01]
    profile, done = run_timed(spinctl, ["Recruse", "Burn"], *job)
    assert "Did you mean Recurse?" in done.stderr.splitlines()[0] and not profile["timed"]
    assert any("'Recruse' matches no native function" in note for note in profile["notes"])
    assert any("Burn is inlined in Finish" in note for note in profile["notes"])
    refused = spinctl("run", "--time", "*", "--", "touch", folder / "ran", check=False)
    assert "matches over" in error_of(refused, 125) and not (folder / "ran").exists()
    assert "empty" in error_of(spinctl("run", "--time", "", "--", "true", check=False), 2)


def test_a_debugger_keeps_the_probes_off(daemon, start, workloads):
    tracer = start("strace", "-o", "/dev/null", workloads / "timed", "Advance", 100_000, 0.001)
    until(lambda: len(daemon.json("report", "--pid", tracer.pid)["functions"]) > 0
          and daemon.json("report", "--pid", tracer.pid)["wall_s"] > 0.3, "the job")
    assert "debugger" in error_of(daemon("record", "--pid", tracer.pid, "--time", "Advance",
                                         "--duration", 1, "-o", daemon.saved, check=False))

"""Python frames, in every supported version, and the stories that need them."""

import collections
import json
import math
import re
import time

import pytest
from pytest import approx

from harness import EMULATED, PYTHON, REPOSITORY, conda, execute, seconds, threads

JOBS = REPOSITORY / "tests/e2e/jobs"
ENVIRONMENTS = {9: "python3.9", 10: "python3.10", 11: "python3.11", 12: "python3.12", 13: "numpy",
                14: "python3.14", 15: "python3.15"}


def line_of(job, comment):
    (number,) = [number for number, text in enumerate((JOBS / job).read_text().splitlines(), 1)
                 if text.endswith("# " + comment)]
    return number


def at(function, job, comment):
    return f"{function} ({job}:{line_of(job, comment)})"


@pytest.mark.parametrize("minor", ENVIRONMENTS)
def test_the_layouts_match_the_headers(minor, folder):
    include = conda(ENVIRONMENTS[minor], f"include/python3.{minor}")
    execute("gcc", "-w", *(f"-I{include}/{part}" for part in ("", "internal", "internal/mimalloc")),
            REPOSITORY / "tests/e2e/python_layout.c", "-o", folder / "layout")
    table = (REPOSITORY / "lib/catalog/python_layouts.def").read_text()
    assert execute(folder / "layout").stdout.strip() in table.splitlines()


def shared_python(folder):
    (folder / "main.c").write_text(
        "int Py_BytesMain(int, char**); int main(int n, char** v) { return Py_BytesMain(n, v); }")
    execute("gcc", folder / "main.c", "-l:libpython3.11.so.1.0", "-o", folder / "python3")
    return folder / "python3"


@pytest.mark.parametrize("version", [pytest.param("debian", marks=pytest.mark.core),
                                     "debian-shared", "free-threaded", *ENVIRONMENTS])
@pytest.mark.brisk
@pytest.mark.needs("user-stacks", "wait-stacks")
@pytest.mark.clocked
@pytest.mark.half_full
def test_frames_are_named_and_merged_in_order(spinctl, folder, version):
    minor = {"debian": 11, "debian-shared": 11, "free-threaded": 14}.get(version, version)
    python = (PYTHON if version == "debian" else shared_python(folder) if version == "debian-shared"
              else conda(ENVIRONMENTS.get(version, version), "bin/python"))
    profile, made = spinctl.profile(python, JOBS / "layers.py")
    assert profile["processes"][0]["python"] == f"3.{minor}"
    lines = spinctl.folded()
    owner = "Solver." if minor >= 11 else ""  # earlier code objects have no qualified name

    def found(*names, **options):
        return seconds(lines, *names, whole=True, **options)

    step = at(owner + "step", "layers.py", "calls back")
    callback = at(owner + "größe", "layers.py", "in the callback")
    assert found("_start", "<module> (layers.py", "main (", step, callback, "burn (") > 0.25
    # The native frames of sorted() lie between the two, and each is run by the interpreter's loop.
    between = [line.frames[line.frames.index(step) + 1:line.frames.index(callback)]
               for line in lines if callback in line.frames]
    assert all(len(frames) >= 3 and ".py:" not in "".join(frames) for frames in between)
    assert all(re.search(r"_PyEval_EvalFrameDefault|\+0x", frames[-1]) for frames in between)
    # Before 3.11 each call also takes native frames, which are then too many to reach the root.
    deep = seconds(lines, "main (", *["recurse ("] * 271, "burn (", whole=minor >= 11)
    assert deep > (0.1 if EMULATED else 0.15)
    assert found(at("without_gil", "layers.py", "releases the GIL"), "PKCS5_PBKDF2_HMAC") > 0.03
    for turn in range(6):  # each reuses the memory of the last
        work = found(f"made_{turn} (<string>:1)", state="work")
        assert 0.5 < work / made[turn]["cpu"] < (3 if EMULATED else 1.5)
    assert found(at("main", "layers.py", "sleeps"), state="blocked") == approx(0.2, rel=0.1)


def test_python_that_hung_before_the_daemon_came(start, start_daemon):
    job = start(PYTHON, "-c", "def stuck():\n print(flush=True); input()\nstuck()")
    job.stdout.readline()
    time.sleep(0.1)
    spinctl = start_daemon(scope=job.pid)
    assert "pipe: stuck (<string>:2)" in spinctl("top", "--once", "--pid", job.pid).stdout


@pytest.mark.clocked
def test_each_thread_of_a_free_threaded_build_has_its_lines(spinctl):
    profile, _ = spinctl.profile(conda("free-threaded", "bin/python"), JOBS / "contenders.py",
                                 "python")
    counting = [line for line in spinctl.folded() if seconds([line], "count_up (", state="work")]
    assert seconds(counting) > 0.8 * profile["time"]["work_s"]
    in_loop = sum(seconds(counting, f"count_up (contenders.py:{number})") for number in (10, 11))
    assert in_loop > 0.98 * seconds(counting)
    assert "gil" not in [one["id"] for one in profile["findings"]]


def test_a_scribbled_on_interpreter_costs_only_its_names(daemon):
    script = """
import ctypes, os, time
def burn():
    for end in [time.thread_time() + 0.4]:
        while time.thread_time() < end: pass
burn.__code__ = code = burn.__code__.replace(co_qualname="a name", co_filename="a file")
for text in (code.co_qualname, code.co_filename, code.co_linetable):
    ctypes.memset(id(text) + 16, 0xff, 24)
burn()
os._exit(0)"""
    profile, _ = daemon.profile(PYTHON, "-c", script)
    assert seconds(daemon.folded(), "_start", "_PyEval_EvalFrameDefault", whole=True) > 0.3
    daemon.profile(PYTHON, "-c", "def fine(): sum(range(10 ** 7))\nfine()")
    assert seconds(daemon.folded(), "fine (<string>:1)") > 0.03


def test_names_with_separators_stay_one_frame(spinctl):
    spinctl.profile(PYTHON, "-c", r"exec(compile('sum(range(10 ** 7))', 'a;b\n\033c', 'exec'))")
    assert seconds(spinctl.folded(), r"<module> (a\x3bb\x0a\x1bc:1)") > 0.03


def test_a_time_step_names_its_waiting_line_its_workers_and_its_munmap(spinctl, folder):
    python = conda("stories", "bin/python")
    env = {"OCL_ICD_VENDORS": str(conda("stories", "etc/OpenCL/vendors")),
           "XDG_CACHE_HOME": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    profile, _ = spinctl.profile(python, JOBS / "time_step.py", 6_000_000, 30, env=env)
    (wait,) = [one for one in profile["waits"]
               if one["python"] and one["python"]["line"] == line_of("time_step.py", "waits")
               and one["python"]["name"] == "time_step"]
    workers = {tid for pool in profile["pools"] if "pocl" in pool["frame"]["library"]
               for tid in pool["tids"]}
    assert wait["woken_by"] and {waker["tid"] for waker in wait["woken_by"]} <= workers
    assert all("advance_field" in waker["running"]["name"] for waker in wait["woken_by"])
    assert seconds(spinctl.folded(), at("time_step", "time_step.py", "frees"), "munmap") > 0.02
    listing = json.loads(spinctl("annotate", spinctl.saved, "--function", "time_step",
                                 "--json").stdout)
    (line,) = [one for one in listing["lines"] if one["text"].endswith("# waits")]
    assert line["time"]["blocked_s"] == approx(wait["seconds"], rel=0.1)
    assert "advance_field" in line["details"][-1]


@pytest.mark.clocked
@pytest.mark.brisk
def test_generated_kernels_keep_their_names_and_everything_adds_up(spinctl, folder):
    profile, told = spinctl.profile(PYTHON, JOBS / "generated_kernels.py", folder)
    assert len({truth["address"] >> 12 for truth in told}) < 3, "no address was reused"
    worked = {one["frame"]["name"]: one["seconds"] for one in profile["functions"]}
    for truth in told:
        assert worked[truth["kernel"]] == approx(truth["seconds"], rel=0.1)
    programs = collections.Counter(process["comm"] for process in profile["processes"])
    assert programs["gcc"] == programs["cc1"] == programs["as"] == 3

    lines = [line for line in spinctl.folded() if line.comm == "python3"]
    compilers = sum(one["end_s"] - one["start_s"] for one in profile["processes"]
                    if one["comm"] == "gcc")
    waiting = seconds(lines, at("load", "generated_kernels.py", "compiles"))
    assert waiting == approx(compilers, rel=0.2, abs=0.02)
    assert seconds(lines) == approx(threads(profile)[0]["lifetime_s"], abs=1e-4)
    assert seconds(lines) == approx(profile["wall_s"], rel=0.001)


@pytest.mark.clocked
@pytest.mark.full
def test_the_heaviest_functions_of_a_transformation_agree_with_py_spy(spinctl, folder):
    # py-spy can fail to reap its child, after it has written its samples.
    spinctl.profile("sh", "-c", '"$@"; true', "sh",
                    conda("stories", "bin/py-spy"), "record", "--format", "raw", "--rate", 250,
                    "--output", folder / "py-spy", "--", conda("stories", "bin/python"),
                    JOBS / "transformation.py", env={"OPENBLAS_NUM_THREADS": "1"})

    def innermost(frames):
        """Its plain name and file, which is all that py-spy gives."""
        for frame in reversed(frames):
            if found := re.fullmatch(r"(?:.*\.)?([^ .]+) \((?:.*/)?(.*):\d+\)", frame):
                return found.groups()

    theirs, ours = collections.Counter(), collections.Counter()
    for line in (folder / "py-spy").read_text().splitlines():
        stack, count = line.rsplit(" ", 1)
        if "transform (" in stack:
            theirs[innermost(stack.split(";"))] += int(count)
    for line in spinctl.folded():
        if line.state == "work" and any(frame.startswith("transform (") for frame in line.frames):
            ours[innermost(line.frames)] += line.seconds * 499
    counts = theirs.total(), ours.total()
    assert min(counts) > 500
    apart = {}
    for function, _ in theirs.most_common(10) + ours.most_common(10):
        share = (theirs[function] + ours[function]) / sum(counts)
        error = math.sqrt(share * (1 - share) * (1 / counts[0] + 1 / counts[1]))
        difference = abs(ours[function] / counts[1] - theirs[function] / counts[0])
        if difference > 4.5 * error:
            apart[function] = difference
    # That band assumes independent samples. Those of a timer are not, so a few may fall outside it.
    assert len(apart) <= 2 and sum(apart.values()) < 0.04, apart
    tree = spinctl("tree", spinctl.saved, "--python", "--function", "transform (").stdout
    assert "generate_code_v2" in tree and "_PyEval" not in tree

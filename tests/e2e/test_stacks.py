"""Native stacks reach their roots, in every state, and their names are right."""

import collections
import json
import pathlib
import re
import shutil
import struct
import subprocess
import time

import pytest
from pytest import approx

from harness import EMULATED, OPENBLAS, PYTHON, conda, execute, need, seconds, until

SCALE = 3 if EMULATED else 1


@pytest.mark.parametrize("walker", [pytest.param("kernel", marks=pytest.mark.core), "daemon"])
@pytest.mark.needs("user-stacks")
@pytest.mark.clocked
def test_awkward_frames(spinctl, start_daemon, workloads, walker):
    if walker == "daemon":
        spinctl = start_daemon("--disable", "kernel-unwind")
    spinctl.profile(workloads / "stacks", "awkward", SCALE)
    lines = spinctl.folded()
    for path in (["Recurse"] * 301 + ["Work"], ["Interrupted", "raise", "Handler", "Work"],
                 ["ReadClocks", "clock_gettime"], ["CallThroughPlt"], ["Realigned", "Work"]):
        assert seconds(lines, "_start", "main", *path, whole=True) > 0.2, path[0]
    # A walk that failed inside the PLT would never reach its caller, so we look for cut stacks.
    # A rare sample is cut wherever it lands, if the stack cannot be read at that moment.
    in_plt = [line for line in lines
              if line.state == "work" and any(name.startswith("stacks+") for name in line.frames)]
    assert seconds(in_plt, "[truncated]") <= 0.1 * seconds(in_plt, "CallThroughPlt")


def assert_rooted(profile, lines, share):
    """A failure lists the frames at which stacks were cut."""
    cuts = collections.Counter()
    for line in lines:
        if line.state == "work" and line.frames[0] in ("[truncated]", "[no stack]"):
            cuts[";".join(line.frames[:2])] += line.seconds
    rooted = profile["sampling"]["rooted_s"] / profile["time"]["work_s"]
    assert rooted >= share, (cuts.most_common(8), profile["lost"])


DGEMM_LOOP = """
import numpy, time
a = numpy.ones((500, 500))
def multiply():
    for end in [time.time() + {}]:
        while time.time() < end: a @ a
multiply()"""


@pytest.mark.parametrize("python, core", [
    ("debian", "HASWELL"), ("debian", "ZEN"), ("debian", ""), ("conda-forge", ""),
])
@pytest.mark.needs("user-stacks")
@pytest.mark.clocked
@pytest.mark.brisk
@pytest.mark.half_full
def test_a_dgemm_loop_is_whole_through_python_and_the_assembly_kernel(spinctl, python, core):
    if core and "avx2" not in pathlib.Path("/proc/cpuinfo").read_text():
        pytest.skip("this kernel needs AVX2")
    python = PYTHON if python == "debian" else conda("numpy", "bin/python")
    profile, _ = spinctl.profile(python, "-c", DGEMM_LOOP.format(2), env={
        "OPENBLAS_NUM_THREADS": "2", **({"OPENBLAS_CORETYPE": core} if core else {})})
    lines = spinctl.folded()
    assert seconds(lines, state="work", whole=True) == approx(profile["sampling"]["rooted_s"], 1e-3)
    assert_rooted(profile, lines, 0.99)
    kernel = "dgemm_kernel_" + core
    assert seconds(lines, "_start", "multiply (<string>:6)", "cblas_dgemm", kernel) > 0.6
    assert seconds(lines, "start_thread", "blas_thread_server", kernel, whole=True) > 0.6


@pytest.mark.core
@pytest.mark.needs("user-stacks", "kernel-unwind")
def test_a_steady_job_is_walked_whole_in_the_kernel(daemon, start, folder):
    job = start(PYTHON, "-c", DGEMM_LOOP.format(1000), env={"OPENBLAS_NUM_THREADS": "2"})
    path = ("_start", "multiply (<string>:6)", "cblas_dgemm", "dgemm_kernel_")
    until(lambda: seconds(daemon.folded("--pid", job.pid), *path), "the job's code to be read")
    counts = []
    for _ in range(2):
        daemon("record", "--pid", job.pid, "--duration", 2 * SCALE, "-o", folder / "p")
        status = daemon.status()
        counts.append((status["stacks_in_kernel"], status["stacks_in_daemon"]))
    in_kernel, in_daemon = (after - before for before, after in zip(*counts))
    assert in_kernel > 500 and in_kernel >= 0.9 * (in_kernel + in_daemon)
    lines = daemon.folded(folder / "p")
    assert_rooted(daemon.json("report", folder / "p"), lines, 0.99)
    assert seconds(lines, *path) > 0 and seconds(lines, "blas_thread_server", "dgemm_kernel_") > 0


@pytest.mark.core
@pytest.mark.needs("user-stacks", "wait-stacks")
@pytest.mark.brisk
def test_import_torch_is_whole_from_the_first_sample(spinctl):
    need("/usr/lib/python3/dist-packages/torch")
    profile, _ = spinctl.profile(PYTHON, "-c", "import torch", env={"OPENBLAS_NUM_THREADS": "2"})
    lines = spinctl.folded()
    # Emulated readers take seconds over a new library, and only so many stacks can wait for them.
    assert_rooted(profile, lines, 0.75 if EMULATED else 0.95)
    assert seconds(lines, "<module> (torch/__init__.py", "dlopen") > 0
    (pool,) = [one for one in profile["pools"] if one["frame"]["name"] == "blas_thread_server"]
    assert pool["imports"][0] == "torch" and pool["frame"]["inferred"]


@pytest.mark.core
@pytest.mark.needs("user-stacks", "wait-stacks")
@pytest.mark.clocked
def test_thousands_of_short_waits_and_one_long_one(spinctl, workloads):
    _, (truth,) = spinctl.profile(workloads / "stacks", "waits")
    lines = spinctl.folded()
    for site, key in [("ManyShortWaits", "many_short"), ("OneLongWait", "one_long")]:
        waited = sum(seconds(lines, "main", site, "clock_nanosleep", state=state, whole=True)
                     for state in ("blocked", "runqueue"))
        assert waited == approx(truth[key], rel=0.3 if EMULATED else 0.1)
    assert seconds(lines, "OneLongWait", "do_nanosleep_[k]", state="blocked") > 0.6
    assert not any("irq_work" in frame for line in lines if line.state == "blocked"
                   for frame in line.frames)


@pytest.mark.clocked
def test_runqueue_time_has_stacks(spinctl, workloads):
    profile, _ = spinctl.profile(workloads / "states", 1.5)
    waited = seconds(spinctl.folded(), "Play", "Work", state="runqueue", whole=True)
    assert waited > 1 and waited == approx(profile["time"]["runqueue_s"], rel=0.1)


@pytest.mark.core
@pytest.mark.needs("user-stacks", "wait-stacks", "parked-stacks")
def test_a_job_that_hung_before_the_daemon_came(start, start_daemon, workloads):
    count = 20 if EMULATED else 600
    job = start(workloads / "stacks", "hang", count)
    job.stdout.readline()
    time.sleep(0.2)
    spinctl = start_daemon(scope=job.pid)
    until(lambda: spinctl.json("top", "--once", "--pid", job.pid)["waits"], "the stacks")
    lines = spinctl.folded("--pid", job.pid)
    each = seconds(lines) / (count + 1)
    assert seconds(lines, "start_thread", "Hang", "pause", whole=True) == approx(count * each, 1e-3)
    assert seconds(lines, "main", "read", whole=True) == approx(each, rel=0.01)


@pytest.mark.core
@pytest.mark.needs("user-stacks", "wait-stacks")
def test_who_a_thread_waited_for_and_who_started_it(spinctl, workloads):
    profile, (told,) = spinctl.profile(workloads / "stacks", "server", SCALE)
    wait = profile["waits"][0]
    assert (wait["frame"]["name"], wait["reason"]) == ("AskServer", "pipe")
    (waker,) = wait["woken_by"]
    assert (waker["tid"], waker["running"]["name"]) == (told["server"], "Prepare")
    assert waker["seconds"] == approx(wait["seconds"], rel=0.05)
    (pool,) = profile["pools"]
    assert (pool["tids"], pool["frame"]["name"]) == ([told["server"]], "Server")
    assert "StartServer" in [frame["name"] for frame in pool["created_by"]]
    assert re.search(r"works in [^%]*Prepare[^%]*waits \(pipe[^%]*AskServer",
                     spinctl("why", spinctl.saved).stdout)


def test_a_timer_is_no_waker_whoever_it_interrupts(spinctl, workloads):
    script = f"{workloads}/stacks waits & {workloads}/busy 2; wait"
    profile, _ = spinctl.profile("taskset", "-c", 0, "sh", "-c", script)
    waits = [one for one in profile["waits"] if one["frame"]["name"].endswith(("Wait", "Waits"))]
    assert len(waits) == 2 and not any(one["woken_by"] for one in waits)


def heaviest(spinctl, *command, **options):
    return spinctl.profile(*command, **options)[0]["functions"][0]["frame"]


@pytest.mark.parametrize("names", ["own", "none", "debuglink", "stale-debuglink", "minidebuginfo"])
def test_names_come_from_wherever_they_are(spinctl, workloads, folder, names):
    program = shutil.copy(workloads / "stacks", folder / "program")
    debug = folder / "program.debug"
    execute("objcopy", "--only-keep-debug", program, debug)
    if names != "own":
        execute("strip", program)
    if names.endswith("debuglink"):
        execute("objcopy", f"--add-gnu-debuglink={debug}", program)
    if names == "stale-debuglink":
        shutil.copy(workloads / "states", debug)
    if names == "minidebuginfo":
        execute("strip", "--strip-debug", debug)
        execute("xz", debug)
        execute("objcopy", f"--add-section=.gnu_debugdata={debug}.xz", program)

    frame = heaviest(spinctl, program, "work", 15)
    if names in ("none", "stale-debuglink"):
        address = re.search(r"(\w+) t Prepare$", execute("nm", workloads / "stacks").stdout, re.M)
        assert frame["name"] == f"program+{int(address[1], 16):#x}"
        return
    assert frame["name"] == "Prepare"
    if names != "minidebuginfo":
        source = pathlib.Path(frame["file"]).read_text().splitlines()
        assert "volatile int i" in source[frame["line"] - 1]


def test_a_program_in_another_mount_namespace(spinctl, workloads, folder):
    (folder / "inside").mkdir()
    shutil.copy(workloads / "states", folder / "inside/job")  # what the daemon sees at that path
    script = f'mount -t tmpfs none "$0" && cp {workloads}/stacks "$0/job" && exec "$0/job" work 15'
    frame = heaviest(spinctl, "unshare", "--mount", "sh", "-c", script, folder / "inside")
    assert frame["name"] == "Prepare"


def test_a_corrupt_program_loses_only_its_own_names(daemon, workloads, folder):
    image = bytearray((workloads / "stacks").read_bytes())
    (sections,) = struct.unpack_from("<Q", image, 0x28)
    image[sections:] = b"\xfe" * (len(image) - sections)
    corrupt = folder / "corrupt"
    corrupt.write_bytes(image)
    with open(corrupt, "r+b") as file:
        file.truncate(1 << 36)
    corrupt.chmod(0o755)
    assert heaviest(daemon, corrupt, "work", 15)["name"].startswith("corrupt+0x")
    assert heaviest(daemon, workloads / "stacks", "work", 15)["name"] == "Prepare"


@pytest.mark.clocked
def test_blas_time_by_shape_with_the_workers_share_and_the_calling_line(spinctl, workloads):
    profile, told = spinctl.profile(workloads / "blas", "paced", OPENBLAS, 700, 60, 0.01,
                                    env={"OPENBLAS_NUM_THREADS": "2"})
    busy = told[-1]["busy"]
    (call,) = profile["calls"]
    assert call["elapsed_s"] == approx(busy, rel=0.15)
    assert call["gflops"] == approx(60 * 2 * 700 ** 3 / busy / 1e9, rel=0.15)
    assert call["worker_s"] == approx(call["seconds"] / 2, rel=0.3)
    assert call["shapes"][0]["seconds"] == approx(call["seconds"], rel=0.05)
    assert call["callers"][0]["frame"]["name"] == "Dgemm"


@pytest.mark.clocked
def test_blas_time_is_split_between_shapes_and_lines_of_python(spinctl):
    script = """import json, numpy, time
small, large, spent = numpy.ones((300, 300)), numpy.ones((800, 800)), []
time.sleep(0.1); spent.append(time.perf_counter())
for _ in range(200): small @ small
spent.append(time.perf_counter())
for _ in range(30): large @ large
print(json.dumps({"300": spent[1] - spent[0], "800": time.perf_counter() - spent[1]}))"""
    profile, (truth,) = spinctl.profile(PYTHON, "-c", script, env={"OPENBLAS_NUM_THREADS": "1"})
    shapes = {shape["m"]: shape for shape in profile["calls"][0]["shapes"]}
    for size, line in [(300, 4), (800, 6)]:
        assert shapes[size]["elapsed_s"] == approx(truth[str(size)], rel=0.2)
        caller = shapes[size]["callers"][0]
        assert caller["frame"]["line"] == line and caller["seconds"] > 0.95 * shapes[size][
            "seconds"]


@pytest.mark.clocked
def test_tree_orders_and_filters(spinctl, workloads):
    profile, _ = spinctl.profile(workloads / "stacks", "awkward")

    def tree(*flags):
        answer = json.loads(spinctl("tree", spinctl.saved, "--json", *flags).stdout)
        return answer["total_s"], answer["nodes"]

    total, nodes = tree()
    assert total == approx(sum(profile["time"].values())) and nodes[0]["name"] == "_start"
    assert sum(node["self_s"] for node in nodes) == approx(total)
    flat = {node["name"]: node["total_s"] for node in tree("--flat", "--state", "work,spin")[1]}
    assert (flat["Recurse"], flat["Work"]) == approx((0.3, 0.9), rel=0.1)
    _, upwards = tree("--bottom-up", "--state", "work")
    assert upwards[0]["name"] == "Work"
    callers = {node["name"] for node in upwards if node["depth"] == 1}
    assert {"Recurse", "Handler", "Realigned"} <= callers
    total, nodes = tree("--function", "Handler", "--lines")
    assert total == approx(0.3, rel=0.2) and re.match(r"Handler \(stacks.c:\d+\)", nodes[0]["name"])
    assert tree("--thread", profile["pid"])[0] == tree("--thread", "stack")[0] > 1
    assert "No stack matches" in spinctl("tree", spinctl.saved, "--thread", "other").stdout
    assert "Realigned" in spinctl("tree", spinctl.saved).stdout


def test_export_does_not_destroy_its_source(spinctl):
    spinctl.profile("true")
    done = spinctl("export", spinctl.saved, "--format", "folded", "-o", spinctl.saved, check=False)
    assert done.returncode == 1 and spinctl.folded()


@pytest.mark.clocked
def test_every_one_of_many_threads_keeps_the_weight_of_its_open_waits(spinctl, workloads):
    """A reading of this many threads overflows the buffer of the kernel's iterator."""
    profile, _ = spinctl.profile(workloads / "churn", "waits", 400)
    by_thread = collections.defaultdict(list)
    for line in spinctl.folded():
        if line.state == "blocked" and line.comm.startswith("waiter"):
            by_thread[line.comm].append(line)
    # A wait has no stack if the kernel does not report the switch that ends it. That is rare.
    napped = [seconds(lines, "Nap") for lines in by_thread.values()
              if seconds(lines) - seconds(lines, "TwoWaits") < 0.1]
    assert len(napped) >= 396 - profile["lost"]["samples"]
    assert (min(napped), max(napped)) == approx((1, 1), abs=0.1)


def test_no_wait_is_given_the_stack_of_another(daemon, start, workloads, folder):
    """Queries ask for the stacks of open waits, while those end and their threads are preempted."""
    job = start(workloads / "churn", "naps", 256)
    recorder = start(*daemon.command, "record", "--pid", job.pid, "-o", folder / "p",
                     stderr=subprocess.PIPE)
    assert "recording" in recorder.stderr.readline()
    queried = [line for _ in range(3) for line in daemon.folded("--pid", job.pid)]
    job.communicate("")
    assert recorder.wait() == 0
    lines = daemon.folded(folder / "p")
    assert seconds(lines, "Nap", state="blocked") > 10
    # Work never sleeps, but a forked process can wait there for a page of its code.
    in_work = [";".join(line.frames) for line in queried + lines
               if seconds([line], "Work", state="blocked")]
    assert [stack for stack in in_work if "page_fault" not in stack] == []

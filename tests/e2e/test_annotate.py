"""Lines, instructions, inlined functions, libraries and names that come late."""

import functools
import http.server
import json
import os
import pathlib
import re
import shutil
import threading

import pytest
from pytest import approx

from harness import REPOSITORY, error_of, execute, seconds
from runtimes import JOBS, products

pytestmark = [pytest.mark.clocked, pytest.mark.brisk,
              pytest.mark.needs("user-stacks", "wait-stacks")]

SOURCES = REPOSITORY / "tests/workloads"


def annotate(spinctl, *flags):
    print(spinctl("annotate", spinctl.saved, *flags).stdout)
    return json.loads(spinctl("annotate", spinctl.saved, "--json", *flags).stdout)


def marked(listing, comment):
    (line,) = [one for one in listing["lines"] if one["text"].endswith(comment)]
    return line


def build_loops(folder, *flags):
    for name in ("loops.c", "truth.h"):
        shutil.copy(SOURCES / name, folder)
    execute("gcc", "-g", "-O3", *flags, "loops.c", "-o", "loops", cwd=folder)
    return folder / "loops"


def test_c_by_line_and_by_instruction_with_the_program_gone(spinctl, folder):
    has_avx = " avx " in pathlib.Path("/proc/cpuinfo").read_text()
    _, (told,) = spinctl.profile(build_loops(folder, *["-mavx"] * has_avx))
    (folder / "loops").unlink()
    listing = annotate(spinctl, "--function", "Step")
    for comment, own in told.items():
        assert sum(marked(listing, comment)["time"].values()) == approx(own, rel=0.15, abs=0.03)
    scalar, inlines, sleeps = (marked(listing, comment) for comment in told)
    assert scalar["own"] == scalar["time"] and inlines["own"]["work_s"] < 0.1 * told["inlines"]
    assert "in Scale [inlined]" in inlines["details"][0]
    assert sleeps["time"]["blocked_s"] > 0.8 * told["sleeps"]
    assert "blocked: sleep" in sleeps["details"][-1]
    assert sorted((one["scalar"], one["vector_bits"]) for one in listing["loops"]) == [
        (False, 256 if has_avx else 128), (True, 0)]
    assert sum(one["own_s"] for one in listing["instructions"]
               if one["line"] == scalar["line"]) == approx(scalar["own"]["work_s"], rel=0.02)
    assert not listing["notes"]

    inner = annotate(spinctl, "--function", "Scale")
    assert marked(inner, "vector")["own"]["work_s"] == approx(inlines["time"]["work_s"], rel=0.1)
    assert "among those of Step" in inner["notes"][0]
    assert seconds(spinctl.folded(), "main", "Step", "Scale [inlined]",
                   state="work") == approx(inner["time"]["work_s"], abs=1e-4)
    assert "Scale [inlined]" in spinctl("report", spinctl.saved).stdout
    assert "Did you mean Step?" in error_of(
        spinctl("annotate", spinctl.saved, "--function", "Stepp", check=False))

    os.utime(folder / "loops.c")
    assert "has changed since" in annotate(spinctl, "--function", "Step")["notes"][0]
    (folder / "moved").mkdir()
    (folder / "loops.c").rename(folder / "moved/loops.c")
    gone = annotate(spinctl, "--function", "Step")
    assert "--source" in gone["notes"][0] and gone["instructions"] == listing["instructions"]
    assert marked(annotate(spinctl, "--function", "Step", "--source", folder / "moved"), "scalar")
    (folder / "secret").write_text("secret\n" * 100)
    (folder / "loops.c").symlink_to(folder / "secret")
    assert "secret" not in spinctl("export", spinctl.saved, "--format", "html").stdout


def test_fortran_with_an_inlined_procedure(spinctl, folder):
    execute("gfortran", "-O3", "-g", JOBS / "heat.f90", "-o", "heat", cwd=folder)
    profile, _ = spinctl.profile(folder / "heat")
    listing = annotate(spinctl, "--function", "Relax")
    assert marked(listing, "relaxes")["own"]["work_s"] > 0.5 * profile["time"]["work_s"]
    assert profile["functions"][0]["frame"]["inlined"]


def test_the_poll_loop_of_a_stripped_library_and_the_python_that_calls_it(spinctl):
    profile, _ = spinctl.profile(*products("debian", 300, 50, 0.02),
                                 env={"OPENBLAS_NUM_THREADS": "2"})
    listing = annotate(spinctl, "--function", "blas_thread_server")
    loop = [one for one in listing["instructions"] if one["polls"]]
    assert listing["loops"][0]["spins"] and any(one["text"] == "rdtsc" for one in loop)
    assert sum(one["spin_s"] for one in loop) == approx(listing["time"]["spin_s"], rel=0.1)
    assert listing["time"]["spin_s"] > 0.5
    kernel = annotate(spinctl, "--function", "dgemm_kernel*")
    assert kernel["loops"][0]["vector_bits"] >= 128
    lines = annotate(spinctl, "--function", "multiply")["lines"]
    assert lines[0]["text"].startswith("def multiply")
    assert any("sleep" in one["text"] and one["time"]["blocked_s"] > 0.9 for one in lines)

    tree = json.loads(spinctl("tree", spinctl.saved, "--libraries", "--state", "work",
                              "--json").stdout)
    own = {node["name"]: node["self_s"] for node in tree["nodes"]}
    for library in profile["libraries"][:2]:
        assert own[library["path"]] == approx(library["seconds"], rel=0.02)
    assert "Python" in own and "Work by library" in spinctl("report", spinctl.saved,
                                                            "--full").stdout


def test_an_old_profile_has_lines_and_libraries_but_no_instructions(spinctl):
    old = REPOSITORY / "tests/formats/v1.profile"
    assert spinctl.json("report", old)["libraries"]
    assert "earlier release" in " ".join(spinctl("annotate", old, "--function",
                                                 "blas_thread_server").stdout.split())
    assert "earlier release" in error_of(
        spinctl("symbolize", old, "-o", spinctl.saved, check=False))


def test_a_packaged_program_that_is_stripped_names_its_package(spinctl):
    spinctl.profile("sh", "-c", "head -c 1000M /dev/zero | /usr/bin/sha1sum")
    assert "debug symbols of coreutils" in " ".join(spinctl("report", spinctl.saved).stdout.split())


@pytest.mark.parametrize("source", ["file", "folder", "debuginfod"])
def test_names_are_added_to_a_saved_profile(spinctl, workloads, folder, source):
    program = shutil.copy(workloads / "stacks", folder / "program")
    build_id = re.search(r"Build ID: (\w+)", execute("readelf", "-n", program).stdout)[1]
    debug = folder / "served/buildid" / build_id / "debuginfo"
    debug.parent.mkdir(parents=True)
    execute("objcopy", "--only-keep-debug", program, debug)
    execute("strip", program)
    before, _ = spinctl.profile(program, "work", 30)
    assert "program+0x" in before["verdict"]
    assert "build it with -g" in " ".join(spinctl("report", spinctl.saved).stdout.split())
    offline = {"DEBUGINFOD_URLS": "", "DEBUGINFOD_CACHE_PATH": str(folder / "cache")}
    tried = spinctl("symbolize", spinctl.saved, "--debug", workloads / "states", "--json", "-o",
                    folder / "other", env=offline, check=False)
    assert [one["named"] for one in json.loads(tried.stdout)["libraries"]
            if one["build_id"] == build_id] == [0]

    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder / "served")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        online = {**offline, "DEBUGINFOD_URLS": f"http://127.0.0.1:{server.server_port}",
                  "no_proxy": "127.0.0.1"}
        flags = {"file": ["--debug", debug], "folder": ["--debug", folder], "debuginfod": []}
        spinctl("symbolize", spinctl.saved, *flags[source],
                env=online if source == "debuginfod" else offline)
        server.shutdown()
    after = spinctl.json("report", spinctl.saved)
    assert after["functions"][0]["frame"]["name"] == "Prepare" and "Prepare" in after["verdict"]
    assert after["time"] == before["time"] and after["libraries"][0]["unnamed_s"] == 0
    assert annotate(spinctl, "--function", "Prepare")["instructions"]

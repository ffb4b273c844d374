"""`diff` answers the stories."""

import json

import pytest
from pytest import approx

from harness import PYTHON, REPOSITORY, conda, error_of, execute, truths
from runtimes import JOBS, line_of, two_copies


def compare(spinctl, folder, a, b, env=None):
    spinctl.told = []
    for name, command in (("a", a), ("b", b)):
        spinctl.told += truths(spinctl("run", "-o", folder / name, "--", *command, env=env).stdout)
    screen = spinctl("diff", folder / "a", folder / "b").stdout
    print(screen)
    assert max(map(len, screen.splitlines())) <= 80
    return json.loads(spinctl("diff", folder / "a", folder / "b", "--json").stdout), screen


@pytest.mark.parametrize("copies", [1, 2])
@pytest.mark.brisk
@pytest.mark.clocked
def test_import_torch_is_not_blamed_on_the_pool(spinctl, folder, copies):
    env = two_copies(folder, conda("numpy", "lib/libopenblas.so.0"))
    script = "import torch" + (", bundler, time; time.sleep(0.1)" if copies == 2 else "")
    execute(PYTHON, "-c", script, env=env)
    diff, screen = compare(spinctl, folder, [PYTHON, "-c", "import numpy"], [PYTHON, "-c", script],
                           env)
    grew = diff["wall"]["change_s"]
    assert grew > 0.2 and not diff["wall"]["noise"]
    assert diff["lines"][0]["name"] == "import torch" and diff["lines"][0]["change_s"] > grew / 2
    assert diff["pools_wall_s"] == 0 and "idle pools account for none" in " ".join(screen.split())
    pools = [pool for pool in diff["pools"] if pool["b_count"]]
    assert len(pools) == copies and all("`import " in pool["why"] for pool in pools)
    spun = spinctl.json("report", folder / "b")["time"]["spin_s"]
    assert sum(pool["b_s"] for pool in pools) == pytest.approx(spun, abs=0.02)
    assert "import torch" in screen.split("\n\n")[1].replace("\n", " ")
    main = spinctl.json("report", folder / "b")["main_thread"]
    assert main["imports"][0]["name"] == "torch" and main["importing_s"] > 0.6 * main["lifetime_s"]
    assert "import: torch" in spinctl("report", folder / "b").stdout


@pytest.mark.clocked
def test_a_larger_mesh_names_the_lines_that_grew_and_why(spinctl, folder):
    job = [conda("stories", "bin/python"), JOBS / "time_step.py"]
    env = {"OCL_ICD_VENDORS": str(conda("stories", "etc/OpenCL/vendors")),
           "XDG_CACHE_HOME": str(folder), "OPENBLAS_NUM_THREADS": "1"}
    for points in (10_000, 5_000_000):
        execute(*job, points, 1, env=env)
    diff, _ = compare(spinctl, folder, [*job, 10_000, 80], [*job, 5_000_000, 80], env)
    grown = {line["name"]: line for line in diff["lines"] if not line["noise"]}
    waits, frees = (f"time_step (time_step.py:{line_of('time_step.py', mark)})"
                    for mark in ("waits", "frees"))
    assert next(iter(grown)) == waits
    assert grown[waits]["why"].startswith("waiting for threads that run")
    assert "munmap" in grown[frees]["why"]
    before, after = (truth["freeing"] for truth in spinctl.told)
    assert grown[frees]["change_s"] == approx(after - before, rel=0.3)


def test_a_profile_against_itself_is_all_noise(spinctl):
    old = REPOSITORY / "tests/formats/v1.profile"
    diff = json.loads(spinctl("diff", old, old, "--json").stdout)
    changes = [diff["wall"], *diff["time"], *diff["lines"], *diff["functions"], *diff["calls"]]
    assert len(changes) > 8 and all(one["noise"] and one["change_s"] == 0 for one in changes)
    assert "within noise" in spinctl("diff", old, old).stdout
    assert "missing" in error_of(spinctl("diff", old, "missing", check=False))
    assert "needs two" in error_of(spinctl("diff", old, check=False), 2)

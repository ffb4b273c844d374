"""Real applications, each with an ordinary fault and its cure."""

import pathlib
import re
import shutil

from cases import Case, in_modes, with_env
from harness import PYTHON, conda, execute, seconds, spin, truths
from runtimes import JOBS as TEST_JOBS, mpirun

JOBS = pathlib.Path(__file__).parent / "jobs"
MPIRUN = mpirun("openmpi")


def lammps_timers(section, function):
    """LAMMPS prints the mean over its ranks."""
    def timers(output, profile, lines):
        own = float(re.search(rf"^{section} +\|[^|]+\| +(\S+)", output, re.M)[1])
        return own, seconds(lines, "LAMMPS_NS::Verlet::run", f"LAMMPS_NS::{function}") / 2
    return timers


def mpi_timers(output, profile, lines):
    """The ranks' own sums of MPI_Wtime around their calls."""
    return sum(one["mpi"] for one in truths(output)), profile["mpi"]["all"]["seconds"]


def gromacs_timers(output, profile, lines):
    waits = re.findall(r"^ (?:PME wait for PP|Wait \+ Recv\. PME F)\D+(?:\d+ +)*(\d+\.\d+)",
                       pathlib.Path("md.log").read_text(), re.M)
    return sum(map(float, waits)), spin(profile)


def build_programs(folder):
    execute(JOBS / "gromacs.sh")
    execute("gcc", "-O2", "-shared", "-fPIC", JOBS / "wtime.c", "-o", "wtime.so")
    execute("javac", "-d", folder, JOBS / "Trees.java")
    execute("go", "build", "-o", "trees", TEST_JOBS / "trees.go",
            env={"GOCACHE": str(folder / "go")})
    (folder / ".cargo").mkdir()
    (folder / ".cargo/config.toml").write_text(
        '[source.crates-io]\nreplace-with = "debian"\n'
        '[source.debian]\ndirectory = "/usr/share/cargo/registry"\n')
    (folder / "Cargo.toml").write_text(
        '[package]\nname = "ticks"\nversion = "0.1.0"\nedition = "2021"\n'
        '[[bin]]\nname = "ticks"\npath = "ticks.rs"\n[dependencies]\nrayon = "1"\n')
    shutil.copy(JOBS / "ticks.rs", folder)
    execute("cargo", "build", "--offline", "--release")
    rows = "".join(f"insert into runs values ({row});\n" for row in range(2500))
    start = "drop table if exists runs; create table runs (step);\n"
    (folder / "faulty.sql").write_text(start + rows)
    (folder / "cured.sql").write_text(f"{start}begin;\n{rows}commit;\n")


def applications(folder):
    """`folder` must be the current one."""
    build_programs(folder)
    quiet = {"OPENBLAS_NUM_THREADS": 1, "NUMBA_CACHE_DIR": folder}

    def script(name, environment="applications"):
        return [conda(environment, "bin/python"), JOBS / "packages.py", name, "MODE"]

    def by_setting(name, cause, command, env, **more):
        return Case(name, cause, command, with_env(env, command), **more)

    def julia(kind, cause, threads=1):
        return in_modes(f"julia_{kind}", cause, with_env(quiet, [
            conda("julia", "bin/julia"), f"--threads={threads},0", JOBS / "jobs.jl", kind, "MODE"]))

    lammps = [*MPIRUN, "lmp", "-in", JOBS / "lammps.in"]
    espresso = [*MPIRUN, "OMP_NUM_THREADS=1", f"LD_PRELOAD={folder}/wtime.so", "pw.x", "-in",
                JOBS / "silicon.in"]
    mdrun = ["gmx", "-quiet", "mdrun", "-s", "md.tpr", "-nobackup", "-notunepme"]
    return [
        Case("lammps", "mpi-imbalance", [*lammps, "-var", "frac", 0.6],
             [*lammps, "-var", "frac", 0.6, "-var", "bal", 1],
             timers=lammps_timers("Pair", "PairLJCut::compute")),
        Case("lammps_dump", "in DumpCustom::", [*lammps, "-var", "every", 2], lammps,
             timers=lammps_timers("Output", "Output::write")),
        Case("espresso", "works in ", espresso, [*espresso, "-nk", 2], timers=mpi_timers),
        *(in_modes(f"mpi4py_{case}", cause, [*MPIRUN, PYTHON, TEST_JOBS / "ranks.py", case, "MODE"],
                   timers=mpi_timers)
          for case, cause in (("turns", "mpi-imbalance"), ("tiny", "mpi-latency"),
                              ("bulk", "mpi-bandwidth"))),
        Case("gromacs", "uneven-team", [*mdrun, "-ntmpi", 2, "-ntomp", 1, "-npme", 1],
             [*mdrun, "-ntmpi", 1, "-ntomp", 2], timers=gromacs_timers),
        by_setting("pyscf", "oversubscribed", script("pyscf"), quiet),
        by_setting("xgboost", "oversubscribed", with_env(quiet, script("xgboost")),
                   {"OMP_NUM_THREADS": 1}),
        by_setting("torch_rivals", "oversubscribed",
                   with_env(quiet, script("torch_rivals", "torch")), {"OMP_NUM_THREADS": 1}),
        in_modes("torch_loader", "starved", with_env({"OMP_NUM_THREADS": 1, **quiet},
                                                     script("torch_loader", "torch"))),
        Case("sklearn", "", [], script("sklearn")),
        in_modes("numba", "uneven-team", with_env(quiet, script("numba"))),
        in_modes("jax", "compiling", with_env(quiet, script("jax"))),
        in_modes("onnxruntime", "idle-spin", with_env(quiet, script("onnxruntime"))),
        in_modes("h5py", "in inflate", with_env(quiet, script("h5py")),
                 timers=lambda output, profile, lines: (
                     float(re.search(r'"fault": ([\d.]+)', output)[1]),
                     seconds(lines, "Dataset.__getitem__"))),
        in_modes("ggml", "oversubscribed",
                 with_env(quiet, [*script("ggml"), conda("ggml", "lib")])),
        in_modes("rayon", "tiny-tasks", [folder / "target/release/ticks", "MODE"]),
        julia("garbage", "garbage-collection"),
        julia("compiles", "compiling"),
        julia("ticks", "idle-spin", threads=2),
        by_setting("go", "garbage-collection", [folder / "trees"], {"GOGC": 400}),
        Case("java", "garbage-collection", ["java", "-XX:+UseG1GC", "-Xmx200m", "Trees"],
             ["java", "-XX:+UseG1GC", "-Xms2g", "-Xmn1500m", "Trees"]),
        by_setting("r", "garbage-collection", with_env(quiet, ["Rscript", JOBS / "trees.R"]),
                   {"R_NSIZE": "40M", "R_VSIZE": "2G"}),
        Case("sqlite", "slow-io", ["sqlite3", "runs.db", ".read faulty.sql"],
             ["sqlite3", "runs.db", ".read cured.sql"]),
    ]

"""Runs each job with its fault and with its cure, and prints how right spind was, in Markdown."""

import argparse
import os
import pathlib
import shutil
import statistics
import tempfile
import time

from applications import applications
from cases import small_cases, with_env, write_data
from harness import REPOSITORY, Spinctl, execute, truths

HEAD = ("Job", "Cause", "Verdict", "When cured", "Own timer", "Ours", "Predicted", "Gained",
        "Its settings")


def wall_of(case, cured, env=None):
    with case.around(cured) as before:
        start = time.monotonic()
        execute(*before, *with_env(env or {}, case.cured if cured else case.faulty))
        return time.monotonic() - start


def trace(spinctl, case, cured, keep):
    with case.around(cured) as before:
        output = spinctl("run", "-o", spinctl.saved, "--", *before,
                         *(case.cured if cured else case.faulty)).stdout
    if keep:
        shutil.copy(spinctl.saved, keep / f"{case.name}{'-cured' if cured else ''}.spind")
    return spinctl.json("report", spinctl.saved), output


def leader_of(profile):
    """The finding that the verdict is about, if any."""
    return next((one for one in profile["findings"][:1] if one["subject"] in profile["verdict"]),
                None)


def near(ours, truth, share):
    return abs(ours - truth) <= share * truth


def score(spinctl, case, options, tally):
    """Returns the job's row, and notes in `tally` each target that it met or missed."""
    row = dict.fromkeys(HEAD, "") | {"Job": case.name, "Cause": case.cause or "none"}

    def note(target, met, column, text):
        tally.setdefault(target, []).append(met)
        row[column] = text if met else f"**{text}**"

    wall_of(case, True)  # fills caches
    cured, _ = trace(spinctl, case, True, options.keep)
    left = [one["id"] for one in cured["findings"]]
    note("cured jobs without the finding", case.cause not in left and bool(case.cause or not left),
         "When cured", ", ".join(left) or "none")
    if not case.faulty:
        return row
    profile, output = trace(spinctl, case, False, options.keep)
    leader = leader_of(profile)
    right = case.cause in profile["verdict"] if " " in case.cause else (
        leader is not None and leader["id"] == case.cause)
    note("verdicts that name the cause", right, "Verdict",
         "right" if right else leader["id"] if leader else "only the place")
    tally.setdefault("verdicts with no wrong cause", []).append(right or not leader)

    finding = next((one for one in profile["findings"] if one["id"] == case.cause), None)
    own = next((one["fault"] for one in truths(output) if "fault" in one), None)
    ours = finding and finding["wall_s"]
    if case.timers:
        own, ours = case.timers(output, profile, spinctl.folded())
    if own and ours:
        row["Own timer"] = f"{own:.2f}"
        note("seconds within 10%", near(ours, own, 0.1), "Ours", f"{ours:.2f}")
    if not finding or not options.rounds:
        return row

    # As shares of each run, because a shared machine's speed drifts from one to the next.
    gains, advised = [], []
    for _ in range(options.rounds):
        plain = wall_of(case, False)
        gains.append(1 - wall_of(case, True) / plain)
        if finding["env"]:
            advised.append(wall_of(case, False, finding["env"]) / plain)
    gained = statistics.median(gains) * profile["wall_s"]
    row["Gained"] = f"{gained:.2f}"
    nothing = max(abs(gained), finding["wall_s"]) < 0.03 * profile["wall_s"]
    note("predictions within 25%", nothing or near(finding["wall_s"], gained, 0.25), "Predicted",
         f"{finding['wall_s']:.2f}")
    if advised:
        ratio = statistics.median(advised)
        note("settings that do not slow the job", ratio < 1.03, "Its settings", f"{ratio - 1:+.0%}")
    return row


def main():
    parser = argparse.ArgumentParser(prog="tests/apps/run", description=__doc__)
    parser.add_argument("jobs", nargs="*", help="only these jobs")
    parser.add_argument("--rounds", type=int, default=3, help="untraced pairs of runs [3]")
    parser.add_argument("--keep", type=lambda text: pathlib.Path(text).resolve(), metavar="FOLDER",
                        help="save the profiles there")
    options = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    tally = {}
    with tempfile.TemporaryDirectory(prefix="spind-apps-", dir="/var/tmp") as name:
        folder = pathlib.Path(name)
        os.chdir(folder)
        write_data(folder)
        spinctl = Spinctl(REPOSITORY / "build/bin", folder)
        cases = applications(folder) + small_cases(REPOSITORY / "build/workloads", folder)
        if unknown := set(options.jobs) - {case.name for case in cases}:
            parser.error(f"no job is called {unknown.pop()}. These are: "
                         + ", ".join(case.name for case in cases))
        print(f"| {' | '.join(HEAD)} |\n{'|---' * len(HEAD)}|")
        for case in cases:
            if case.name in options.jobs or not options.jobs:
                row = score(spinctl, case, options, tally)
                print(f"| {' | '.join(row.values())} |", flush=True)
    print()
    for target, results in tally.items():
        print(f"- {target.capitalize()}: {sum(results)} of {len(results)}")


if __name__ == "__main__":
    main()

"""Prints the figures in docs/cost.md and docs/measurements.md. tests/bench/run starts it."""

import argparse
import pathlib
import tempfile

import accuracy
import big_code
import churn
import critical_path
import footprint
import many_jobs
import many_nodes
import messages
import pools
import slowdown
import soak
import switches
import timed_calls

SECTIONS = {section.__name__: section for section in (
    slowdown.threaded, slowdown.python, slowdown.tiny_calls, slowdown.recordings, pools.pools,
    switches.switches, churn.churn, slowdown.interrupts, footprint.delays, footprint.files,
    footprint.own_use, footprint.scaling, big_code.big_code, accuracy.ledger, accuracy.stacks,
    critical_path.path_shares, critical_path.path_of_many, accuracy.page, messages.messages,
    timed_calls.timed_calls, many_nodes.many_nodes, many_jobs.many_jobs,
    soak.soak, soak.light_soak)}

parser = argparse.ArgumentParser(prog="sudo tests/bench/run", description=(
    "Measures spind beside perf, py-spy, offcputime and bpftrace. Leave the machine idle."))
parser.add_argument("sections", nargs="*", metavar="SECTION",
                    help=", ".join(SECTIONS) + ". With none, all but the soaks")
parser.add_argument("--rounds", type=int, default=5, help="fresh pairs for each figure (5)")
options = parser.parse_args()
if unknown := set(options.sections) - set(SECTIONS):
    parser.error(f"there is no section {min(unknown)}. Choose from {', '.join(SECTIONS)}")
if options.rounds < 2:
    parser.error("an interval needs at least 2 rounds")
for name in options.sections or list(SECTIONS)[:-2]:
    with tempfile.TemporaryDirectory() as folder:
        SECTIONS[name](pathlib.Path(folder), options.rounds)

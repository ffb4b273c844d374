"""`tune` searches for settings, within its budget."""

import json
import signal
import subprocess

import pytest
from pytest import approx

from harness import PYTHON, error_of, status_of
from runtimes import products


def tune(spinctl, *arguments):
    done = spinctl("tune", "--json", *arguments)
    print(done.stderr)
    tuning = json.loads(done.stdout)
    return tuning, {" ".join(f"{name}={value}" for name, value in sorted(one["env"].items())): one
                    for one in tuning["trials"]}


@pytest.mark.clocked
def test_tune_prints_the_setting_that_won(spinctl):
    done = spinctl("tune", "--runs", 3, "--", *products("debian", 300, 25, 0.02))
    print(done.stderr, done.stdout)
    assert "several times, within a budget of 36 times" in done.stderr.splitlines()[0]
    assert done.stdout.splitlines()[-1].startswith("export OPENBLAS_")
    for words in ("(idle-spin)", "OPENBLAS_NUM_THREADS=1 (thread count)", "3 fresh runs", "95%"):
        assert words in done.stdout


@pytest.mark.parametrize("reaction, verdict", [("exit 3", "fails"), ("sleep 1", "slower")])
@pytest.mark.half_full
@pytest.mark.clocked
def test_tune_rejects_what_does_not_help_and_tries_its_neighbours(spinctl, reaction, verdict):
    script = f'echo said; [ -z "$OPENBLAS_THREAD_TIMEOUT" ] || {reaction}; exec "$@"'
    tuning, trials = tune(spinctl, "--runs", 3, "--budget", "60s", "--", "sh", "-c", script, "-",
                          *products("debian", 300, 10, 0.02))
    advice = tuning["trials"][0]
    assert (advice["origin"], advice["verdict"], advice["accepted"]) == ("advice", verdict, False)
    assert "OPENBLAS_THREAD_TIMEOUT" not in tuning["env"]
    assert any(one["origin"] == "near the advice" for one in trials.values())
    if verdict == "slower":
        change = advice["wall_change"]
        assert change["low_s"] < change["mean_s"] == approx(1, rel=0.2) and advice["runs"] == 2


@pytest.mark.clocked
@pytest.mark.full
def test_tune_tries_the_users_settings_and_joins_the_best_two(spinctl):
    tuning, trials = tune(spinctl, "--try", "A=0", "--try", "B=0", "--try", "A=0.5 B=0.5", "--runs",
                          3, "--", "sh", "-c", "sleep ${A:-0.2} ${B:-0.2}")
    assert tuning["env"] == {"A": "0", "B": "0"} and trials["A=0 B=0"]["fresh"]
    assert trials["A=0.5 B=0.5"]["runs"] == 2 and not trials["A=0"]["fresh"]


def test_tune_ends_a_run_that_would_outlast_the_budget(spinctl, folder):
    script = f'[ -z "$HANG" ] || {{ sleep 1000 & echo $! > {folder}/pid; wait; }}'
    tuning, trials = tune(spinctl, "--try", "HANG=1", "--budget", "6s", "--", "sh", "-c", script)
    assert tuning["out_of_time"] and not tuning["env"] and trials["HANG=1"]["verdict"] == "slower"
    assert not status_of(int((folder / "pid").read_text()))


@pytest.mark.parametrize("text", ["", "A", "=1", "1A=2", "A=1 B"])
def test_a_malformed_try_is_refused(spinctl, text):
    assert "NAME=VALUE" in error_of(spinctl("tune", "--try", text, "--", "true", check=False), 2)


def test_tune_gives_every_run_the_same_input_and_shows_one_output(spinctl, folder):
    (folder / "input").write_text("line\n")
    done = spinctl("tune", "--runs", 2, "--try", "A=1", "--budget", "60s", "--", "sh", "-c",
                   f"cat >> {folder}/seen; echo said",
                   prefix=["sh", "-c", f'"$@" < {folder}/input', "-"])
    runs = 1 + done.stderr.count(" wall, ")
    assert runs >= 5 and (folder / "seen").read_text() == "line\n" * runs
    assert done.stderr.count("said\n") == 1


def test_tune_runs_a_healthy_or_failing_command_once(spinctl, folder):
    done = spinctl("tune", "--", PYTHON, "-c", "print('said'); sum(range(10**7))")
    assert done.stdout == "We know no setting to try.\n" and done.stderr.count("said\n") == 1
    done = spinctl("tune", "--", "sh", "-c", "exit 7", check=False)
    assert done.returncode == 7 and "Tune one that succeeds" in done.stderr


def test_tune_stops_when_told(spinctl, start):
    process = start(*spinctl.command, "tune", "--runs", 500, "--",
                    *products("debian", 300, 10, 0.02), stderr=subprocess.PIPE)
    assert any("run 1, " in line for line in process.stderr)
    process.terminate()
    assert process.wait(30) == -signal.SIGTERM

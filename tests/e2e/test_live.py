"""`spinctl top` in tmux, with real keys and a real daemon."""

import os
import re
import signal
import time

import pytest

from harness import PYTHON, children, error_of, until
from runtimes import JOBS, products

QUICKLY = ["--interval", "0.2", "--window", "2"]


@pytest.fixture
def job(start):
    return start(*products("debian", 300, 100000, 0.02), env={"OPENBLAS_NUM_THREADS": "2"})


def assert_restored(tmux, status):
    tmux.shows(f"ended {status}")
    assert tmux("display", "-p", "#{alternate_on} #{cursor_flag}") == "0 1\n"
    tmux.press("clear; stty -a", "Enter")
    tmux.shows(" icanon ", " echo ")


@pytest.mark.brisk
def test_from_the_node_down_to_a_stack_and_back(daemon, tmux, start, folder):
    script = " ".join(map(str, products("debian", 300, 100000, 0.02)))
    job = start("sh", "-c", f"sleep 1000 & {script}; true", env={"OPENBLAS_NUM_THREADS": "2"})
    tmux.run(*daemon.command, "top", *QUICKLY)
    tmux.shows("JOB OR PROCESS", "in CPUs")
    until(lambda: re.match(rf">- sh -c .* {job.pid} █*▒▒", tmux.cursor_line()), "the worst first")
    tmux.press("Enter")
    tmux.shows("THREADS, BY POOL", "sleep 1000", "OpenBLAS pool")
    tmux.press("Home", "Enter")
    tmux.shows("OpenBLAS's idle pool wastes", "OPENBLAS_THREAD_TIMEOUT=", "dgemm_kernel",
               "300x300x300",
               without=["sleep 1000"])
    tmux.go_to("(main)")
    tmux.shows("WHERE ITS TIME GOES", "sleep: multiply (products.py:", "work: multiply")
    tmux.go_to("sleep:")
    screen = tmux.shows("FROM ITS LEAF", "clock_nanosleep", "<module> (products.py:")
    assert screen.index("clock_nanosleep") < screen.index("multiply (") < screen.index("<module>")
    tmux.go_to("multiply (")
    tmux.shows("LINES AND INSTRUCTIONS", "def multiply", "blocked: sleep")
    tmux.press(*["Left"] * 6)  # out of three levels, and their filters
    tmux.shows("THREADS, BY POOL", "OpenBLAS pool")
    tmux.press("w")
    (name,) = re.findall(r"Saved .* as (\S+)", tmux.shows("Saved "))
    assert daemon.json("report", folder / name)["findings"][0]["id"] == "idle-spin"
    tmux.press("Left", "Left")
    tmux.shows("JOB OR PROCESS")
    tmux.press("q")
    assert_restored(tmux, 0)


def test_sort_filter_pause_help_and_resize(daemon, tmux, job):
    tmux.run(*daemon.command, "top", "--pid", job.pid, *QUICKLY)
    screen = tmux.shows("OpenBLAS pool", "sort: waste", "▒▒▒▒▒▒▒▒\n")
    assert screen.index("OpenBLAS pool") < screen.index("(main)")
    assert "\033[31m" in tmux.screen("-e")
    tmux.press("s", "s", "s")
    screen = tmux.shows("sort: blocked")
    assert screen.index("(main)") < screen.index("OpenBLAS pool")
    tmux.press("/", "nothing")
    tmux.shows("Filter: nothing", "Nothing matches")
    tmux.press("Escape")
    tmux.shows("(main)")
    tmux.press("p")
    paused = tmux.shows("PAUSED")
    time.sleep(1)
    assert tmux.screen() == paused
    tmux.press("p", "?")
    tmux.shows("Any key goes back", "busy-waiting", "A mark for each refresh")
    tmux.press("x")
    tmux.resize(20, 5)
    tmux.shows("Too small")
    tmux.resize(150, 45)
    lines = tmux.shows("Where the wall time went", "started by").splitlines()
    assert len(lines[0]) > 140 and "q quit" in lines[44]


@pytest.mark.parametrize("setting", ["NO_COLOR=1", "LC_ALL=C"])
def test_states_differ_without_colour_or_unicode(daemon, tmux, job, setting):
    tmux.run("env", setting, *daemon.command, "top", "--pid", job.pid, *QUICKLY)
    if setting == "NO_COLOR=1":
        tmux.shows("OpenBLAS pool", "▒▒▒▒▒▒", "······")
        assert not re.search(r"\033\[[\d;]*3[0-8]m", tmux.screen("-e"))
    else:
        assert tmux.shows("OpenBLAS pool", "~~~~~~", "......").isascii()


def test_a_thousand_threads(daemon, tmux, start):
    job = start(PYTHON, "-c", """
import threading, time
for _ in range(1000): threading.Thread(target=time.sleep, args=[1000]).start()
print(flush=True)""")
    job.stdout.readline()
    last = max(map(int, os.listdir(f"/proc/{job.pid}/task")))
    tmux.run(*daemon.command, "top", "--pid", job.pid, *QUICKLY)
    tmux.shows("1 thread", "+ 1,000 x dormant")
    tmux.press("/", "python", "Enter", "s", "s", "s", "s", "End")
    tmux.shows("sort: id", " of 1,00")
    tmux.press("Escape")
    tmux.press("/", str(last), "Enter", "End", "Enter")
    tmux.shows(f"thread {last} of", "sleep: ")


def test_it_reconnects_and_says_when_the_job_is_over(start_daemon, tmux, job):
    first = start_daemon()
    tmux.run(*first.command, "top", "--pid", job.pid, *QUICKLY)
    tmux.shows("OpenBLAS pool")
    first.daemon.kill()
    first.daemon.wait()
    tmux.shows("reconnecting", "OpenBLAS pool")
    start_daemon(socket=first.socket)
    tmux.shows("q quit", "OpenBLAS pool", without=["reconnecting"])
    job.kill()
    tmux.shows("EXITED")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGSEGV])
def test_the_terminal_is_restored_after_a_signal(daemon, tmux, number):
    tmux.run("sh", "-c", 'ulimit -c 0; trap : INT; "$@"; exit $?', "-", *daemon.command, "top")
    tmux.shows("JOB OR PROCESS")
    (shell,) = children(int(tmux("display", "-p", "#{pane_pid}")))
    os.kill(children(shell)[0], number)
    assert_restored(tmux, 128 + number)


def test_it_quits_while_the_daemon_is_stuck(daemon, tmux):
    tmux.run(*daemon.command, "top", *QUICKLY)
    tmux.shows("JOB OR PROCESS")
    daemon.daemon.send_signal(signal.SIGSTOP)
    time.sleep(0.5)
    tmux.press("q")
    assert_restored(tmux, 0)


def test_hostile_names_stay_text(daemon, tmux, start):
    job = start(PYTHON, JOBS / "hostile.py", 1000)
    tmux.resize(160, 30)
    title = tmux("display", "-p", "#{pane_title}")
    tmux.run(*daemon.command, "top", "--pid", job.pid, *QUICKLY)
    tmux.shows("\\x1b[2J;\\x0a<b>\\xff", "</script><img", "THREADS, BY POOL")
    tmux.press("Enter")
    tmux.shows("WHERE ITS TIME GOES", "\\x1b]0;title\\x07;\\x0a\\u202e")
    assert tmux("display", "-p", "#{pane_title}") == title


@pytest.mark.parametrize("how, last", [
    ('"$@" | head -n 23', "Threads  work"), ('timeout 2 "$@"', "LIFE  WORK"),
    ('TERM=dumb timeout --foreground 2 "$@"', "LIFE  WORK")])
@pytest.mark.brisk
def test_a_pipe_the_background_or_a_dumb_terminal_gets_plain_text(daemon, tmux, job, how, last):
    tmux.resize(80, 60)
    tmux.run("sh", "-c", how, "-", *daemon.command, "top", "--pid", job.pid)
    tmux.shows(last, "ended ", without=["THREADS, BY POOL"])


def test_a_recording_shows_its_progress(daemon, tmux, job):
    tmux.run(*daemon.command, "record", "--pid", job.pid, "--duration", "0:02", "-o", "p")
    tmux.shows("recording, 1 s of 2")
    tmux.shows("spinctl: saved 2.", "ended 0", without=["s of 2"])
    tmux.run(*daemon.command, "export", "p", "--format", "pprof")
    tmux.shows("not for a terminal")


def test_lists_of_pids(daemon, start):
    a, b, c = (start("sleep", 1000).pid for _ in range(3))
    for words in ([f"{a},{b}"], [f"{a} {b}"], [f"{a}\n{b}\n"], [a, b], [a, "-p", b],
                  [f"{a}, {b},{a}"]):
        profile = daemon.json("report", "--pid", *words)
        assert {one["pid"] for one in profile["processes"]} == {a, b}
    assert "'x' is not" in error_of(daemon("report", "--pid", f"{a},x", check=False), 2)
    assert "empty" in error_of(daemon("report", "--pid", ",", check=False), 2)
    assert "no process 1 " in error_of(daemon("report", "--pid", f"{c},1", check=False))

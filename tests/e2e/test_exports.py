"""The page in Chromium, pprof in Go's tool, the trace, completions and manual pages."""

import json
import re

import pytest
from pytest import approx
from selenium.webdriver.common.keys import Keys

import harness
from browser import Browser
from harness import PYTHON, REPOSITORY, STATES, execute, need, threads, until
from runtimes import JOBS, mpi, products
from tmux import Tmux


@pytest.fixture(scope="module")
def browser():
    opened = Browser()
    yield opened
    opened.driver.quit()


@pytest.fixture(scope="module")
def saved(binaries, session_folder):
    """Profiles of a NumPy job behind a shell, and of a hostile one."""
    spinctl = harness.Spinctl(binaries, session_folder)
    for name, command in (("numpy",
                           ["sh", "-c", '"$@"; exit 0', "-", *products("debian", 300, 50, 0.02)]),
                          ("hostile", [PYTHON, JOBS / "hostile.py", 0.5, "</title><script>"])):
        spinctl("run", "-o", session_folder / name, "--", *command,
                env={"OPENBLAS_NUM_THREADS": "2"})
    return session_folder


def export(spinctl, source, kind):
    path = spinctl.folder / f"out.{kind}"
    spinctl("export", source, "--format", kind, "-o", path)
    return path


def seconds_in(text):
    number, unit = re.search(r"([\d.]+) (m?s)", text).groups()
    return float(number) / (1000 if unit == "ms" else 1)


def test_the_page_has_the_answer_and_zooms_and_searches(spinctl, saved, browser):
    profile = spinctl.json("report", saved / "numpy")
    browser.open(export(spinctl, saved / "numpy", "html"))
    text = browser.find("main").text
    for words in ("OpenBLAS's idle pool wastes", "OPENBLAS_THREAD_TIMEOUT=", "300x300x300",
                  "sleep: multiply", "Each thread over time", "{python3}"):
        assert words in text
    status = browser.find("#flame-status")
    active = [one for process in profile["processes"] if not process["launcher"]
              for one in process["threads"] if not one["dormant"]]
    assert seconds_in(status.text) == approx(sum(one["lifetime_s"] for one in active), abs=0.01)
    python = f"python3 (pid {profile['main_thread']['pid']})"

    for state in ("work", "runqueue", "blocked"):
        browser.find(f"#show-{state}").click()
    assert seconds_in(status.text) == approx(profile["time"]["spin_s"], abs=0.01)
    browser.find("#search").send_keys("BLAS_thread_server")
    assert seconds_in(status.text) == approx(profile["spin"][0]["seconds"], rel=0.1)
    browser.click_frame(1, 0.3)
    assert status.text.endswith(f"in {python}, other threads")
    assert "spin" in browser.find("#tip").text
    browser.click_frame(4, 0.3)
    assert status.text.endswith("in blas_thread_server [inferred]")
    browser.find("#reset").click()
    assert status.text.endswith("in all")
    spin_pixels = browser.driver.execute_script("""
        const canvas = document.getElementById("timeline");
        const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return data.filter((red, i) => i % 4 == 0 && red == 0xf0 && data[i + 1] == 0x8a).length /
               (canvas.width * canvas.height);""")
    assert 0.1 < spin_pixels < 0.35
    browser.assert_quiet()


@pytest.mark.needs("user-stacks")
@pytest.mark.clocked
def test_the_page_draws_ranks_against_time(spinctl, workloads, browser):
    spinctl.profile(*mpi(workloads, "mpich", "debian", "late", 10, 0.1))
    browser.open(export(spinctl, spinctl.saved, "html"))
    assert "MPI_Barrier ranks.c:" in browser.find("main").text
    shares = []
    for rank in (0, 1):
        browser.click_canvas("#ranks", 0.7, 18 + 26 * rank + 12)
        shares.append(int(re.fullmatch(rf"rank {rank}\n(\d+)% in MPI at .*",
                                       browser.find("#tip").text)[1]))
    assert shares[0] > shares[1] + 30
    browser.assert_quiet()


def test_the_page_filters_by_lane_and_obeys_the_keyboard(spinctl, saved, browser):
    profile = spinctl.json("report", saved / "numpy")
    browser.open(export(spinctl, saved / "numpy", "html"))
    status, flame = browser.find("#flame-status"), browser.find("#flame")
    browser.click_lane(0)
    assert seconds_in(status.text) == approx(profile["wall_s"], abs=0.01)
    browser.click_lane(1)
    worker = max(threads(profile), key=harness.cpu)
    assert f"only python3 {worker['tid']} of pid" in status.text
    assert seconds_in(status.text) == approx(worker["lifetime_s"], abs=0.01)
    assert "products.py" in browser.find("#tip").text
    browser.click_lane(1)

    flame.send_keys(Keys.DOWN, Keys.ENTER)
    zoomed = status.text
    assert "(pid " in zoomed
    browser.find("#search").send_keys("multiply", Keys.ENTER)
    assert "(100%) matches" in status.text and "in multiply" in status.text
    flame.send_keys(Keys.DOWN, Keys.ENTER)
    assert "(100%) matches" in status.text and "in multiply" not in status.text
    flame.send_keys(Keys.BACKSPACE)
    until(lambda: "in multiply" in status.text, "the zoom before")
    browser.driver.back()
    until(lambda: status.text.endswith(zoomed), "the zoom before that")
    browser.find(".copy").send_keys(Keys.ENTER)
    until(lambda: browser.find(".copy").text == "Copied", "the copy")
    browser.assert_quiet()


def test_pages_fit_a_phone_and_a_slower_run_looks_worse(spinctl, saved, browser, folder):
    spinctl.profile("sleep", 0.1)
    spinctl("diff", spinctl.saved, saved / "numpy", "-o", folder / "diff.html")
    with browser.narrowed(390):
        for page in (export(spinctl, saved / "numpy", "html"), folder / "diff.html"):
            browser.open(page)
            assert browser.driver.execute_script("""
                return [innerWidth, ...[...document.querySelectorAll("html, main *")].filter(
                    (one) => one.clientWidth > 0 && one.scrollWidth > one.clientWidth + 1)
                    .map((one) => one.outerHTML.slice(0, 80))]""") == [390]
    assert "largest change is" in browser.find(".card.worse").text
    browser.find("#search").send_keys("multiply")
    assert re.match(r"A: 0 s \(0%\) matches.*; B: [\d.]+ s \(\d\d%\) matches",
                    browser.find("#flame-status").text)


@pytest.mark.brisk
def test_hostile_names_stay_text_in_pages(spinctl, saved, browser, folder):
    spinctl("diff", saved / "numpy", saved / "hostile", "--format", "html", "-o", folder / "diff")
    (folder / "diff").rename(folder / "diff.html")
    for page in (export(spinctl, saved / "hostile", "html"), folder / "diff.html"):
        browser.open(page)
        assert "</script><img src=x onerror=alert(1)>\\x1b]0;title" in browser.find("main").text
        assert not browser.driver.find_elements("css selector", "img, main script")
        browser.find("#search").send_keys("onerror")
        of_hostile = browser.find("#flame-status").text.split("B:")[-1]
        assert seconds_in(of_hostile) == approx(0.5, rel=0.2)
        browser.assert_quiet()
    assert "B takes" in browser.find(".card").text


def test_an_old_an_empty_and_a_cut_profile_make_pages(spinctl, saved, browser, folder):
    spinctl.profile("true")
    for source in ([REPOSITORY / "tests/formats/v1.profile"], [spinctl.saved],
                   [saved / "numpy", "--from", 0.5]):
        spinctl("export", *source, "--format", "html", "-o", folder / "page.html")
        browser.open(folder / "page.html")
        assert browser.find("#timeline").size["height"] > 20
        assert ("has no path" in browser.find("main").text) == ("v1" in str(source[0]))
        browser.assert_quiet()


def test_pprof_opens_in_gos_tool(spinctl, saved, folder):
    def pprof(*arguments):
        return execute(need("/usr/bin/go"), "tool", "pprof", *arguments,
                       env={"HOME": str(folder), "GOFLAGS": ""})

    profile = spinctl.json("report", saved / "numpy")
    path = export(spinctl, saved / "numpy", "pprof")
    for state in STATES:
        done = pprof("-top", "-unit=ms", f"-sample_index={state[:-2]}", path)
        total = float(re.search(r"of ([\d.]+)ms total", done.stdout)[1])
        assert total / 1000 == approx(profile["time"][state], abs=1e-4) and not done.stderr
    worker = threads(profile)[-1]
    done = pprof("-top", "-cum", "-unit=ms", "-sample_index=spin",
                 f"-tagfocus=tid=^{worker['tid']}$", path)
    assert "blas_thread_server" in done.stdout and "multiply" not in done.stdout
    assert "products.py:" in pprof("-top", "-lines", "-sample_index=blocked", path).stdout
    assert re.search(r"process: .*\n.*python3", pprof("-tags", path).stdout)
    path = export(spinctl, saved / "hostile", "pprof")
    text = pprof("-raw", path).stdout
    assert "\\x1b[2J;\\x0a" in text and "onerror" in text and "\033" not in text


def test_the_trace_has_lives_and_the_ledger_over_time(spinctl, saved):
    profile = spinctl.json("report", saved / "numpy")
    events = json.loads(export(spinctl, saved / "numpy", "trace").read_text())["traceEvents"]
    names = {one["pid"]: one["args"]["name"] for one in events if one["name"] == "process_name"}
    assert names == {one["pid"]: one["comm"] for one in profile["processes"]}
    for thread in threads(profile):
        life, *parts = [one for one in events if one["ph"] == "X" and one["tid"] == thread["tid"]]
        assert life["dur"] / 1e6 == approx(thread["lifetime_s"], abs=0.002)
        edges = [life["ts"],
                 *(edge for one in parts for edge in (one["ts"], one["ts"] + one["dur"])),
                 life["ts"] + life["dur"]]
        assert edges == sorted(edges)
        assert sum(one["args"]["blocked_s"]
                   for one in parts) == approx(thread["time"]["blocked_s"], abs=1e-4)
    counters = [one for one in events if one["ph"] == "C"]
    spin = sum(a["args"]["spin"] * (b["ts"] - a["ts"]) for a, b in zip(counters, counters[1:]))
    assert spin / 1e6 == approx(profile["time"]["spin_s"], rel=0.05)
    hostile = json.loads(export(spinctl, saved / "hostile", "trace").read_text())["traceEvents"]
    assert hostile[0]["args"]["name"] == '\\x1b[2J;\\x0a<b>\\xff"'


def test_hostile_names_stay_text_in_every_other_view(spinctl, saved):
    hostile = saved / "hostile"
    for view in (["report"], ["why"], ["ps", "--all"], ["tree"], ["calls"],
                 ["diff", saved / "numpy"], ["export", "--format", "folded"]):
        text = spinctl(*view, hostile, env={"LC_ALL": "C.UTF-8"}).stdout
        assert text and not re.search("[\0-\11\13-\37\u202e]", text), view
    assert all(line.comm.startswith(("python3", "spinctl", "\\x1b[2J\\x3b"))
               for line in spinctl.folded(hostile))


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_completion(build, folder, shell):
    (folder / "job.spind").touch()
    tmux = Tmux(folder, 120, 40)
    try:
        if shell == "zsh":
            tmux.press(f"PS1='$ ' exec {need('/usr/bin/zsh')} -f", "Enter",
                       f"fpath+={build}/share/zsh/site-functions; autoload compinit; "
                       "compinit -u -D; echo rea''dy", "Enter")
        else:
            script = build / "share/bash-completion/completions/spinctl"
            tmux.press(f"source {script}; echo rea''dy", "Enter")
        tmux.shows("ready")
        for typed, completed in (("expo", "export"), ("export --form", "export --format"),
                                 ("export --format pp", "export --format pprof"),
                                 ("report jo", "report job.spind"),
                                 ("run -- sha256s", "run -- sha256sum")):
            tmux.press("C-u", f"spinctl {typed}", "Tab")
            tmux.shows(f"spinctl {completed}")
    finally:
        tmux("kill-server")


@pytest.mark.parametrize("program, page",
                         [("spinctl", "man1/spinctl.1"), ("spind", "man8/spind.8")])
def test_manual_pages_have_every_option(build, binaries, program, page):
    done = execute(need("/usr/bin/man"), "--warnings", "-l", build / "share/man" / page,
                   env={"MANWIDTH": "200", "LC_ALL": "C"})
    assert not done.stderr and "EXIT STATUS" in done.stdout
    usage = execute(binaries / program, "--help").stdout
    for command in re.findall(r"^  ([a-z]+)  ", usage, re.M):
        usage += execute(binaries / program, command, "--help").stdout
    options = set(re.findall(r"^  (?:-\w,)?(--[a-z-]+)", usage, re.M))
    assert len(options) > 7 and all(option in done.stdout for option in options)

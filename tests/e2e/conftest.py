import collections
import os
import pathlib
import shutil
import signal
import subprocess
import tempfile

import pytest

pytest.register_assert_rewrite("harness")
import cluster  # noqa: E402
import harness  # noqa: E402
from sites import Site  # noqa: E402
from tmux import Tmux  # noqa: E402

pytest_plugins = ["disturbance"]


def pytest_addoption(parser):
    parser.addoption("--build", default=harness.REPOSITORY / "build", help="the build folder")
    parser.addoption("--full", action="store_true", help="also run the slow tests")


def pytest_sessionstart():
    """A shell's `&` and nohup ignore these signals. The programs that we start would inherit that.

    A handler is not inherited, so one that does nothing keeps them ignored only here.
    """
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


def pytest_collection_modifyitems(config, items):
    cases = collections.Counter()
    for item in items:
        cases[item.function] += 1
        if (item.get_closest_marker("half_full") and cases[item.function] % 2 == 0
                and not item.get_closest_marker("core")):
            item.add_marker(pytest.mark.full)
        if item.get_closest_marker("full"):
            item.add_marker(pytest.mark.timeout(2 * 3600))
        if item.get_closest_marker("full") and not config.getoption("--full"):
            item.add_marker(pytest.mark.skip(reason="slow: runs under tests/run --full"))
        if harness.SANITIZED and item.get_closest_marker("brisk"):
            item.add_marker(pytest.mark.xfail(reason="sanitizers slow it", raises=AssertionError))
        if any(harness.LACKS & set(needs.args) for needs in item.iter_markers("needs")):
            item.add_marker(pytest.mark.skip(reason=f"it is about what {harness.WITHOUT} gives"))


def open_folder():
    """Unlike pytest's own, a folder that other users can enter."""
    with tempfile.TemporaryDirectory(prefix="spind-test-") as folder:
        os.chmod(folder, 0o777)
        yield pathlib.Path(folder)


folder = pytest.fixture(open_folder)
session_folder = pytest.fixture(open_folder, scope="session")


@pytest.fixture(scope="session")
def build(request):
    assert os.geteuid() == 0, "these tests load BPF programs: run them with sudo"
    return pathlib.Path(request.config.getoption("--build")).resolve()


@pytest.fixture(scope="session")
def binaries(build, session_folder):
    return shutil.copytree(build / "bin", session_folder / "bin")


@pytest.fixture(scope="session")
def workloads(build, session_folder):
    return shutil.copytree(build / "workloads", session_folder / "workloads")


@pytest.fixture(scope="session")
def portable():
    """The tarball and the RPM."""
    made = subprocess.run([harness.REPOSITORY / "deploy/package", "portable"], check=True,
                          stdout=subprocess.PIPE, text=True).stdout.split()
    return {path.suffix: path for path in map(pathlib.Path, made)}


@pytest.fixture(autouse=True)
def sanitizer_reports(build):
    """One new report fails the test. Its file stays in the build folder."""
    if not harness.SANITIZED:
        yield
        return
    folder = build / "reports"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    earlier = set(folder.iterdir())
    yield
    if new := sorted(set(folder.iterdir()) - earlier):
        pytest.fail("".join(f"{report}:\n{report.read_text()}" for report in new))


@pytest.fixture
def two_cpus():
    """For jobs that are sized for two CPUs."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:2])
    yield
    os.sched_setaffinity(0, allowed)


@pytest.fixture
def start():
    """Starts a process in a group of its own, which is ended with the test."""
    started = []

    def start_process(*command, env=None, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, **options}
        started.append(subprocess.Popen([str(word) for word in command], text=True,
                                        env={**os.environ, **(env or {})},
                                        start_new_session=True, **options))
        return started[-1]

    yield start_process
    for process in reversed(started):
        if process.returncode is None:
            os.killpg(process.pid, signal.SIGKILL)
        with process:
            pass


@pytest.fixture
def start_daemon(binaries, folder, start):
    sockets = (folder / f"{number}.sock" for number in range(100))

    def start_one(*flags, scope=os.getpid(), prefix=(), socket=None):
        socket = socket or next(sockets)
        scoping = ["--scope-pid", scope] if scope else []
        flags += ("--disable", harness.WITHOUT) if harness.WITHOUT else ()
        process = start(*prefix, binaries / "spind", "--socket", socket, *scoping, *flags,
                        stderr=subprocess.PIPE)
        while "[warning]" in (line := process.stderr.readline()):
            print(line)
        assert "[info] listening on" in line, line
        client = harness.Spinctl(binaries, folder, socket)
        client.daemon = process
        return client

    return start_one


@pytest.fixture
def daemon(start_daemon):
    """A client of a daemon that is running already."""
    return start_daemon()


@pytest.fixture
def spinctl(binaries, folder, request):
    """A client with no daemon: `run` starts a private one."""
    client = (request.getfixturevalue("daemon") if harness.WITHOUT
              else harness.Spinctl(binaries, folder))
    client.full = request.config.getoption("--full")
    return client


@pytest.fixture
def new_node(start, start_daemon):
    nodes = []

    def new_one(version=None):
        top = cluster.hierarchy(version) if version else cluster.hierarchy(2) or cluster.hierarchy(
            1)
        if not top:
            pytest.skip(f"this machine has no cgroups of version {version}")
        root = top / f"spind-test-{os.getpid()}-{len(nodes)}"
        nodes.append(cluster.Node(root, start, start_daemon))
        return nodes[-1]

    yield new_one
    for node in nodes:
        node.remove()


@pytest.fixture
def node(new_node):
    return new_node()


@pytest.fixture
def site(folder, start, new_node, binaries):
    return Site(folder, start, new_node, binaries)


@pytest.fixture
def tmux(folder):
    terminal = Tmux(folder)
    yield terminal
    terminal("kill-server")

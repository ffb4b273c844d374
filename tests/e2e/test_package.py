"""The packages, on machines with systemd; and the builds that a newcomer makes."""

import re
import shlex
import subprocess

import pytest

from harness import CACHE, NOBODY, PYTHON, REPOSITORY, as_user, execute, need

PORTABLE = REPOSITORY / "deploy/portable"
RELEASE = "8d75a7f"


def boot(kernel, command, *more):
    done = subprocess.run([REPOSITORY / "tests/vm/boot", "--systemd",
                           need(CACHE / f"linux-{kernel}"), command, *more],
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=3000)
    print(done.stdout)
    assert done.returncode == 0
    return done.stdout


@pytest.fixture
def deb(build, tmp_path):
    execute("cpack", "--config", build / "CPackConfig.cmake", "-B", tmp_path)
    (package,) = tmp_path.glob("spind_*.deb")
    return package


@pytest.fixture
def released_deb():
    folder = CACHE / f"release-{RELEASE}"
    if not list(folder.glob("*.deb")):
        folder.mkdir(exist_ok=True)
        subprocess.run(["sh", "-ec", """git -c 'safe.directory=*' -C "$0" archive $1 | tar -x
            cmake -B build -G Ninja -DCMAKE_BUILD_TYPE=None; cmake --build build
            cpack --config build/CPackConfig.cmake""", REPOSITORY, RELEASE], cwd=folder, check=True)
    return next(folder.glob("*.deb"))


def test_the_links_in_the_docs_work_where_they_are_installed(build, tmp_path):
    execute("cmake", "--install", build, "--prefix", tmp_path)
    pages = list((tmp_path / "share/doc/spind").rglob("*.md"))
    links = [(page, *link.partition("#")[::2])
             for page in pages for link in re.findall(r"\]\(([^)\s]+)\)", page.read_text())]
    assert len(links) > len(pages) > 20

    def works(page, path, anchor):
        target = page.parent / path if path else page
        return target.is_file() and (not anchor or anchor in [
            re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", target.read_text(), re.M)])

    assert [link for link in links if not works(*link)] == []


@pytest.mark.full
def test_the_deb_under_systemd_and_slurm(deb, released_deb):
    command = ["env", f"SPIND_PACKAGE={deb}", f"SPIND_RELEASED={released_deb}", PYTHON, "-m",
               "pytest", "--tb=short", "-p", "no:cacheprovider", "--durations=0",
               REPOSITORY / "tests/vm/test_node.py"]
    assert re.search(r"= \d+ passed in", boot("6.1", shlex.join(map(str, command))))


@pytest.mark.full
def test_the_packages_pass_their_linters(deb, portable):
    lintian = execute("lintian", "--allow-root", "--fail-on=error,warning", deb, check=False)
    rpmlint = execute("rpmlint", "--strict", "--config", PORTABLE / "rpmlint.toml",
                      portable[".rpm"], check=False)
    assert (lintian.returncode, rpmlint.returncode) == (0, 0), lintian.stdout + rpmlint.stdout


@pytest.mark.full
def test_the_rpm_on_debian_11_and_linux_5_10(portable):
    package = portable[".rpm"]
    assert execute("rpm", "-qp", "--qf", "[%{FILEFLAGS:fflags} %{FILENAMES}\n]",
                   package).stdout.count("cn /etc/spind/spind.toml") == 1
    output = boot("5.10", f"""set -e
        rpm --install --nodeps /run/out/{package.name}
        systemctl is-active spind; ps -o user= -C spind 2> /dev/null || id -un spind
        useradd owner
        job='import numpy, time; a = numpy.ones((100, 100))
def multiply():
    while True: a @ a; time.sleep(0.2)
multiply()'
        as='setpriv --reuid owner --regid owner --clear-groups'
        $as python3 -c "$job" & pid=$!
        for try in $(seq 40); do
            sleep 5
            $as spinctl report --pid $pid --since 15 --full > /run/report
            grep -q "idle pool wastes" /run/report && grep -q 100x100x100 /run/report && break
        done
        cat /run/report; spinctl status
        echo 'keep_days = 7' > /etc/spind/spind.toml
        rpm --upgrade --nodeps --force /run/out/{package.name}; spind --check-config
        rpm --erase spind; ! systemctl is-active spind""", need(CACHE / "bullseye"), package)
    for words in ("active\nspind\n", "OpenBLAS's idle pool wastes", "multiply", "100x100x100",
                  "on Linux 5.10", "jobs kept 7 days"):
        assert words in output


@pytest.mark.full
def test_the_tarball_runs_from_any_folder_with_no_root(portable, site, workloads, folder, tmux):
    (folder / "a module").mkdir()
    execute("tar", "-C", folder / "a module", "--strip-components=1", "-xf", portable[".gz"])
    tree = folder / "a module"
    listed = (tree / "share/doc/spind/bundled/README.md").read_text()
    assert all(f"| {name} |" in listed for name in ("libgrpc", "libbpf", "elfutils", "libstdcxx"))
    # The toolchain is hidden, and a module has put its own libraries first.
    hidden = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"',
              "/var/cache/spind-toolchain", "env", "LD_LIBRARY_PATH=/usr/lib/x86_64-linux-gnu"]
    spinctl = [*hidden, *as_user(NOBODY), tree / "bin/spinctl"]
    (folder / "v1").write_bytes((REPOSITORY / "tests/formats/v1.profile").read_bytes())
    assert "s wall" in execute(*spinctl, "report", folder / "v1").stdout
    node = site.add_node()
    node.submit(4, workloads / "spin", "pause", 100)
    remote = ["--host", node.host, "--tls-dir", site.tls, "--munge-socket", site.munge]
    tmux.run(*spinctl, "top", *remote)
    tmux.shows("Job 4")
    report = execute(*hidden, tree / "bin/spinctl", "run", "--", workloads / "spin", "pause", 1)
    assert "spin" in report.stderr.split("Where the wall time went")[1]


@pytest.mark.full
def test_the_quickstart_from_a_fresh_clone(tmp_path):
    execute("git", "-c", "safe.directory=*", "clone", REPOSITORY, tmp_path / "clone")
    done = subprocess.run(["deploy/quickstart"], cwd=tmp_path / "clone", capture_output=True,
                          text=True, timeout=1500)
    assert done.returncode == 0 and "OpenBLAS's idle pool wastes" in done.stderr, done.stderr


@pytest.mark.full
def test_a_plain_build_on_debian_13(workloads):
    root = CACHE / "trixie-build"
    subprocess.run(["bash", "-ec", """source "$0/deploy/packages.sh"
        source "$0/tests/prerequisites.sh"
        debian_root trixie-build "${build_packages[@]}" """, REPOSITORY], check=True)
    inside = """cmake -S /mnt -B /build -G Ninja -DSPIND_WERROR=ON -DCMAKE_BUILD_TYPE=None &&
        cmake --build /build -- -k 0 && /build/bin/spinctl run -- /opt/spin pause 1"""
    done = subprocess.run(
        ["unshare", "--mount", "sh", "-ec", """cd "$0"; mount --bind -o ro "$1" mnt
        mount --bind "$2" opt; for one in proc sys dev; do mount --rbind /$one $one; done
        exec chroot . sh -c "$3" """, root, REPOSITORY, workloads, inside],
        stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    assert done.returncode == 0 and "Where the wall time went" in done.stdout, done.stdout[-9000:]

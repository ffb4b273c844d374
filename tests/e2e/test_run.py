"""`spinctl run` leaves the command as it is, and nothing behind."""

import os
import signal
import subprocess

import pytest

from harness import NOBODY, as_user, children, error_of, execute, named, status_of, until


def test_streams_arguments_and_status_pass_through(spinctl):
    done = spinctl("run", "--", "sh", "-c", 'cat; printf "%s|" "$@"; echo oops >&2; exit 7',
                   "sh", "--json", "", "--", "-o", input="in ", check=False)
    assert (done.returncode, done.stdout) == (7, "in --json||--|-o|")
    assert done.stderr.startswith("oops\n") and "runqueue" in done.stderr


def test_the_dashes_are_optional(spinctl):
    assert spinctl("run", "echo", "-o", "top", "--json", "--", "x").stdout == "-o top --json -- x\n"


def test_the_command_inherits_nothing_of_ours(spinctl):
    command = ["sh", "-c", "ls /proc/self/fd; grep -E '^Sig(Blk|Ign)' /proc/self/status; env"]
    assert spinctl("run", "--", *command).stdout == execute(*command).stdout


def test_death_by_signal_passes_through(spinctl):
    done = spinctl("run", "--", "sh", "-c", "kill -SEGV $$", check=False)
    assert done.returncode == -signal.SIGSEGV and "runqueue" in done.stderr


@pytest.mark.parametrize("redirection", ["2>&-", "<&- >&- 2>&-", "2>/dev/full", "2>&$CLOSED_PIPE"])
@pytest.mark.parametrize("flags", [[], ["--socket", "/nowhere"]], ids=["quiet", "with a message"])
def test_the_command_runs_and_keeps_its_status_when_we_cannot_write(
        binaries, spinctl, folder, redirection, flags):
    reader, writer = os.pipe()
    os.close(reader)

    def streams_under(*prefix):
        script = 'for n in 0 1 2; do [ -e /proc/$$/fd/$n ] && s=$s$n; done; echo $s > "$0"; exit 7'
        command = ["sh", "-c", script, folder / "streams"]
        done = execute("bash", "-c", f'exec "$@" {redirection}', "bash", *prefix, *command,
                       env={"CLOSED_PIPE": str(writer)}, pass_fds=[writer], check=False)
        assert done.returncode == 7
        return (folder / "streams").read_text()

    traced = streams_under(binaries / "spinctl", *flags, "run", "-o", folder / "p", "--")
    assert traced == streams_under()
    assert spinctl.json("report", folder / "p")["command"].startswith("sh -c")
    os.close(writer)


def test_a_command_that_cannot_run(spinctl):
    assert "No such file" in error_of(spinctl("run", "--", "no-such-command", check=False), 127)
    assert "Permission denied" in error_of(spinctl("run", "--", "/etc/passwd", check=False), 126)


def test_an_unwritable_output_is_refused_before_the_command_runs(spinctl, folder):
    for output in (folder / "missing/x.spind", folder):
        assert "-o" in error_of(spinctl("run", "-o", output, "--", "echo", "ran", check=False), 125)


def test_saving_replaces_a_file_but_never_a_device_or_a_link(spinctl, folder):
    (folder / "real").write_text("old")
    (folder / "link").symlink_to("real")
    execute("mknod", folder / "null", "c", 1, 3)
    for name in ("link", "null"):
        spinctl("run", "-o", folder / name, "--", "true")
    assert (folder / "link").is_symlink() and (folder / "null").is_char_device()
    assert spinctl.json("report", folder / "real")["command"] == "true"
    assert sorted(os.listdir(folder)) == ["link", "null", "real"]


def test_a_full_disk_keeps_the_old_file_and_still_shows_the_report(spinctl, folder):
    script = ('mount -t tmpfs -o size=4k none "$0" && echo old > "$0/p" && '
              '{ "$@" run -o "$0/p" -- true; echo $?; ls -A "$0"; cat "$0/p"; }')
    done = spinctl(prefix=["unshare", "--mount", "sh", "-c", script, folder])
    assert done.stdout.split() == ["125", "p", "old"]
    assert "No space left" in done.stderr and "runqueue" in done.stderr


@pytest.mark.parametrize("ending", ["exit", "kill client", "kill daemon"])
def test_the_private_daemon_never_outlives_the_client_nor_harms_the_job(spinctl, start, ending):
    client = start(*spinctl.command, "run", "--", "sh", "-c", "echo; read line; echo done",
                   stderr=subprocess.PIPE)
    client.stdout.readline()
    (daemon,) = named(client, "spind")
    ours = [daemon, *children(daemon)]
    (witness,) = named(client, "signal-witness")
    if ending != "exit":
        os.kill(client.pid if ending == "kill client" else daemon, signal.SIGKILL)
        until(lambda: not any(map(status_of, ours)), "the daemon and its readers to end")
    output, errors = client.communicate("\n")
    assert output == "done\n"
    until(lambda: not status_of(witness), "the witness to end")
    assert not any(map(status_of, ours))
    assert ("lost the daemon" in errors) == (ending == "kill daemon")


def with_sudoers(folder, rule):
    (folder / "sudoers").write_text(f"Defaults use_pty\n{rule}\n")
    (folder / "sudoers").chmod(0o440)
    script = 'mount --bind "$0" /etc/sudoers && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", script, folder / "sudoers", *as_user(NOBODY)]


def test_only_the_daemon_goes_through_sudo(spinctl, binaries, workloads, folder):
    prefix = with_sudoers(folder, f"nobody ALL=(root) NOPASSWD: {binaries}/spind")
    script = f"id -u; echo $MINE; cat; {workloads}/spin pause 0.5 > /dev/null"
    done = spinctl("run", "-o", folder / "p", "--", "sh", "-c", script, prefix=prefix,
                   env={"MINE": "kept"}, input="typed")
    assert done.stdout.split() == [str(NOBODY), "kept", "typed"]
    assert (folder / "p").stat().st_uid == NOBODY
    assert spinctl.json("report", folder / "p")["time"]["spin_s"] > 0.05


def test_without_sudo_the_command_is_not_run(spinctl, folder):
    prefix = with_sudoers(folder, "Defaults !authenticate, !mail_no_user, !syslog")
    done = spinctl("run", "--", "echo", "ran", prefix=prefix, check=False)
    assert (done.returncode, done.stdout) == (125, "")
    assert "ask your administrator" in done.stderr.splitlines()[-1]


def test_a_running_daemon_is_used_and_needs_no_sudo(daemon, workloads):
    profile, _ = daemon.profile(workloads / "spin", "pause", 0.5, prefix=as_user(NOBODY))
    assert profile["time"]["spin_s"] > 0.05
    assert daemon.json("report", "--pid", profile["pid"])["processes"][0]["uid"] == NOBODY

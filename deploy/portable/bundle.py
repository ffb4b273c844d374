"""bundle.py TOOLCHAIN TREE: adds to an installed tree the libraries that its programs need.

It lists them with their licences, and fails if any file needs a glibc that is too new.
"""

import json
import pathlib
import re
import shutil
import subprocess
import sys

NEWEST_GLIBC = (2, 28)
PROGRAMS = ("bin/spinctl", "sbin/spind")
OF_GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|resolv|util))\.so")
# These leave no file to find them by.
ONLY_HEADERS = ("cli11", "nlohmann_json", "tomlplusplus")


def output(*command: str | pathlib.Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def replace_text(library: pathlib.Path, pattern: bytes, text: bytes) -> None:
    patched, count = re.subn(pattern, lambda found: text.ljust(len(found[0]), b"\0"),
                             library.read_bytes())
    if count == 0:
        sys.exit(f"{library} does not have {pattern!r} any more. See where it looks for its files")
    library.write_bytes(patched)


def use_the_systems_files(toolchain: pathlib.Path, folder: pathlib.Path) -> None:
    """conda-forge's MUNGE has its own socket, and its ncurses names folders in hexadecimal."""
    replace_text(folder / "libmunge.so.2", re.escape(bytes(toolchain)) + rb"[\w/]*/munge.socket.2",
                 b"/var/run/munge/munge.socket.2")
    replace_text(folder / "libtinfow.so.6", rb"(?<=%s/\./)%02x(?=/%s)", b"%-1c")


def copy_libraries(toolchain: pathlib.Path, tree: pathlib.Path) -> list[pathlib.Path]:
    """Returns their names in the toolchain, from its top."""
    folder = tree / "lib/spind"
    folder.mkdir()
    queue = [tree / program for program in PROGRAMS]
    copied = []
    for binary in queue:
        for name in output("patchelf", "--print-needed", binary).split():
            if OF_GLIBC.match(name) or (folder / name).exists():
                continue
            source = (toolchain / "lib" / name).resolve(strict=True)
            queue.append(pathlib.Path(shutil.copyfile(source, folder / name)))
            queue[-1].chmod(0o755)
            output("strip", "--strip-unneeded", queue[-1])
            copied.append(source.relative_to(toolchain))
    use_the_systems_files(toolchain, folder)
    for binary in queue:
        # Unlike RUNPATH, RPATH comes before a module system's LD_LIBRARY_PATH.
        output("patchelf", "--force-rpath", "--set-rpath",
               "$ORIGIN" if binary.parent == folder else "$ORIGIN/../lib/spind", binary)
        needs = output("readelf", "--version-info", "--wide", binary)
        for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", needs):
            if (int(major), int(minor)) > NEWEST_GLIBC:
                sys.exit(f"{binary} needs glibc {major}.{minor}. Choose an older build of it")
    return copied


def list_licences(toolchain: pathlib.Path, tree: pathlib.Path, copied: list[pathlib.Path]) -> None:
    folder = tree / "share/doc/spind/bundled"
    shutil.copytree(toolchain / "from-debian", folder, ignore=shutil.ignore_patterns("list"))
    rows = [[*line.split("\t"), "Debian"]
            for line in (toolchain / "from-debian/list").read_text().splitlines()]
    unlisted = set(map(str, copied))
    for record in (toolchain / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] not in ONLY_HEADERS and unlisted.isdisjoint(package["files"]):
            continue
        unlisted -= set(package["files"])
        rows.append([package["name"], package["version"], package["license"], "conda-forge"])
        texts = pathlib.Path(package["extracted_package_dir"]) / "info/licenses"
        if texts.exists():
            shutil.copytree(texts, folder / package["name"], copy_function=shutil.copyfile)
    if unlisted:
        sys.exit(f"no package has {' '.join(unlisted)}, so its licence is unknown")
    for path in folder.rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    (folder / "README.md").write_text(
        "# Bundled libraries\n\nThese are in `lib/spind`, or linked into the programs. The folders "
        "here have their licences.\n\n| Library | Version | Licence | Source |\n|---|---|---|---|\n"
        + "".join(f"| {' | '.join(row)} |\n" for row in sorted(rows)))


def main() -> None:
    toolchain, tree = (pathlib.Path(word).resolve() for word in sys.argv[1:])
    list_licences(toolchain, tree, copy_libraries(toolchain, tree))


if __name__ == "__main__":
    main()

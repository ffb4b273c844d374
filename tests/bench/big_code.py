"""What the daemon takes to record a job whose samples are nearly all different."""

import os
import subprocess
import time

from bench import WORKLOADS, daemon, heading, interval, row, running
from harness import cpu_seconds, execute, memory_mb

FUNCTIONS = 50_000
# Each function has a frame, and a loop of about 400 bytes.
FUNCTION = """
.type f{0}, @function
f{0}: .cfi_startproc
    push %rbx; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16
    mov $20, %ebx
1:  .rept 50; imul $1000003, %rdi, %rdi; .endr
    dec %ebx; jnz 1b
    mov %rdi, %rax
    pop %rbx; .cfi_def_cfa_offset 8
    ret
.cfi_endproc
.size f{0}, . - f{0}
.pushsection .data; .quad f{0}; .popsection"""
MAIN = f"""
#include <time.h>
extern long (*table[])(long);
int main(void) {{
  for (long x = 1; clock() < 8 * CLOCKS_PER_SEC;)
    for (int i = 0; i < {FUNCTIONS}; ++i) x = table[i](x);
}}"""


def flat_program(folder):
    head = '.section .note.GNU-stack, ""\n.data\n.globl table\ntable:\n.text'
    (folder / "flat.s").write_text(head + "".join(map(FUNCTION.format, range(FUNCTIONS))) + "\n")
    (folder / "main.c").write_text(MAIN)
    execute("gcc", "-O2", folder / "main.c", folder / "flat.s", "-o", folder / "flat")
    return folder / "flat"


def record(folder, *command):
    """Returns the daemon's CPU time and its peak memory, with its readers."""
    with daemon(folder, os.getpid()) as spinctl:
        pid, peak = spinctl.daemon.pid, 0
        before = cpu_seconds(pid)
        with running(*spinctl.command, "run", "-o", folder / "p", "--", *command,
                     stderr=subprocess.DEVNULL) as client:
            while client.poll() is None:
                peak = max(peak, memory_mb(pid))
                time.sleep(0.05)
        used = cpu_seconds(pid) - before
        assert client.returncode == 0 and spinctl.json("report", folder / "p")["functions"]
        return used, peak


def big_code(folder, rounds):
    heading("Big code", "A recording of 8 s", "The daemon's CPU time, s", "Peak memory, MB")
    for name, *command in [(f"A flat profile of {FUNCTIONS:,} functions", flat_program(folder)),
                           ("Distinct stacks, 300 deep", WORKLOADS / "maze", 8, 300)]:
        results = [record(folder, *command) for _ in range(rounds)]
        row(name, interval([used for used, _ in results], 2),
            round(max(peak for _, peak in results)))

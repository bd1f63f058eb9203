"""hardened.py kill|eperm PROGRAM [ARG...]: runs a program as a hardened systemd unit would.

The filter is `SystemCallFilter=@system-service` with `SystemCallFilter=~@privileged @resources`, by the
lists of the installed systemd. Any other call kills the program, or fails with EPERM.
"""

import errno
import os
import subprocess
import sys

import seccomp


def members(group: str) -> set[str]:
    listing = subprocess.check_output(["systemd-analyze", "syscall-filter", group], text=True)
    names = [line.strip() for line in listing.splitlines() if line.startswith(" ")]
    found: set[str] = set()
    for name in names:
        if not name.startswith("#"):
            found |= members(name) if name.startswith("@") else {name}
    return found


def allowed_calls() -> set[str]:
    return members("@system-service") - members("@privileged") - members("@resources")


def main(mode: str, *command: str) -> None:
    otherwise = {"kill": seccomp.KILL_PROCESS, "eperm": seccomp.ERRNO(errno.EPERM)}[mode]
    rules = seccomp.SyscallFilter(otherwise)
    for name in allowed_calls():
        # The lists cover other architectures too.
        if seccomp.resolve_syscall(seccomp.Arch.NATIVE, name) >= 0:
            rules.add_rule(seccomp.ALLOW, name)
    rules.load()
    os.execvp(command[0], command)


if __name__ == "__main__":
    main(*sys.argv[1:])

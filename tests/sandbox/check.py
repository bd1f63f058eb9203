"""check.py TOUR PLAIN LIST: checks the documented system calls, and life in a hardened unit.

TOUR is tour.rs, PLAIN is a threaded Rust program without spanlock, and LIST is docs/system-calls.md.
"""

import gzip
import http.client
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import hardened

HOLDER = b"hold_and_compute"
# Each route, and something that its answer must hold.
ROUTES = {
    "/debug/pprof/profile?seconds=1": HOLDER,
    "/debug/pprof/mutex": HOLDER,
    "/debug/pprof/block?debug=1": HOLDER,
    "/debug/pprof/allocs?format=svg": b"small_blocks",
    "/debug/pprof/peak": b"inuse_space",
    "/debug/pprof/goroutine": b"goroutine",
    "/debug/pprof/cmdline": b"tour",
    "/debug/locks": b'"sum"',
    "/debug/threads": b"asleep in read\n  thread \"tour\"",
    "/debug/pprof/goroutine?debug=2": HOLDER,
    "/debug/memory": b"resident",
    "/metrics": b'lock="sum"',
}
# What the tour does for itself.
OWN_CALLS = {"clock_nanosleep", "clone", "wait4"}


def fetch(address: str, route: str) -> bytes:
    connection = http.client.HTTPConnection(address, timeout=120)
    connection.request("GET", route)
    response = connection.getresponse()
    body = response.read()
    assert response.status == 200, f"{route}: {response.status} {body!r}"
    return gzip.decompress(body) if body.startswith(b"\x1f\x8b") else body


def take_tour(*command: str) -> int:
    """Checks every route and the files at exit. Returns the heap part's peak memory in MiB."""
    with tempfile.TemporaryDirectory() as directory:
        settings = {"SPANLOCK_PROFILE_DIR": f"{directory}/out", "SPANLOCK_RELEASE_DELAY": "100ms"}
        pipe = subprocess.PIPE
        with subprocess.Popen(command, env=os.environ | settings, stdin=pipe, stdout=pipe) as tour:
            assert tour.stdout
            words = tour.stdout.readline().decode().split()
            assert words, f"{command} ended with {tour.wait()} before it listened"
            for route, expected in ROUTES.items():
                assert expected in fetch(words[0], route), f"no {expected!r} in {route}"
        assert tour.returncode == 0, f"{command} ended with {tour.returncode}"
        (written,) = Path(directory).glob("out/*.mutex.pb.gz")
        assert HOLDER in gzip.decompress(written.read_bytes())
    return int(words[1]) // 1024


def calls_in(trace: str) -> set[str]:
    return set(re.findall(r"^\d+ +(\w+)\(", Path(trace).read_text(errors="replace"), re.M))


def check_list(tour: str, plain: str, page: str) -> None:
    # Each row's first cell. A call in italics is made only on some hosts or in rare cases.
    cells = " ".join(re.findall(r"^\|([^|]*)\|", Path(page).read_text(), re.M))
    listed = set(re.findall(r"`(\w+)`", cells))
    rare = set(re.findall(r"\*`(\w+)`\*", cells))
    with tempfile.NamedTemporaryFile() as trace:
        strace = ["strace", "--follow-forks", "--output", trace.name]
        subprocess.run([*strace, plain], check=True)
        anyway = calls_in(trace.name)
        take_tour(*strace, tour)
        traced = calls_in(trace.name)
    faults = {
        "made but not listed": traced - listed - anyway - OWN_CALLS,
        "listed but not made": listed - rare - traced,
        "listed, but a hardened unit is killed for them": listed - hardened.allowed_calls(),
    }
    assert not any(faults.values()), {fault: sorted(calls) for fault, calls in faults.items()}
    print(f"ok: {len(listed)} listed system calls")


def check_hardened(tour: str) -> None:
    free = take_tour(tour)
    for mode in ["kill", "eperm"]:
        peak = take_tour(sys.executable, hardened.__file__, mode, tour)
        assert peak <= free * 1.25, f"{peak} MiB with a filter that answers {mode}, {free} without"
        print(f"ok: {mode}, in {peak} MiB against {free}")


if __name__ == "__main__":
    check_list(*sys.argv[1:])
    check_hardened(sys.argv[1])

"""agree.py SPANLOCK FILE...: `top` has the flat and cumulative values of `go tool pprof -top`."""

import json
import re
import subprocess
import sys

UNITS = {"nanoseconds": "ns", "bytes": "B"}
ROW = re.compile(r"^ *(-?\d+)\w* +\S+% +\S+% +(-?\d+)\w* +\S+% +(.*?)(?: \((?:partial-)?inline\))?$", re.M)


def output(*command: str) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def check(spanlock: str, file: str) -> None:
    top = json.loads(output(spanlock, "top", "--json", file))
    ours = {row["function"]: (row["flat"], row["cum"]) for row in top["rows"]}
    flags = ["-nodefraction=0", "-nodecount=0", "-symbolize=none", f"-unit={UNITS.get(top['unit'], 'minimum')}"]
    report = output("go", "tool", "pprof", "-top", *flags, file)
    theirs = {name: (int(flat), int(cum)) for flat, cum, name in ROW.findall(report)}
    assert f" of {top['total']}" in report, f"{file}: the total is {top['total']} here, but:\n{report}"
    # Where a frame has no name, pprof has its whole file in brackets and we have its address.
    nameless = {f"[{name.split('+0x')[0]}]" for name in ours if "+0x" in name} | {"<unknown>"}
    ours = {name: values for name, values in ours.items() if not re.search(r"(^|\+)0x|^\[no stack", name)}
    theirs = {name: values for name, values in theirs.items() if name not in nameless}
    assert ours and ours == theirs, f"{file}: {sorted(ours.items() ^ theirs.items())}"
    print(f"ok: {len(ours)} functions of {file}")


if __name__ == "__main__":
    for each in sys.argv[2:]:
        check(sys.argv[1], each)

"""make_profile.py STACKS|hostile FILE: writes a mutex profile with that many stacks, or with hostile names."""

import gzip
import random
import sys
from collections.abc import Iterable, Iterator

HOSTILE = "</script></svg><img src=x onerror=\"document.title='run'\">]]>&amp;"
FUNCTIONS = 20_000
DEPTH = 30

Sample = tuple[list[int], int, int]


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def number(tag: int, value: int) -> bytes:
    return bytes([tag << 3]) + varint(value)


def message(tag: int, body: bytes) -> bytes:
    return bytes([tag << 3 | 2]) + varint(len(body)) + body


def encode(names: list[str], samples: Iterable[Sample]) -> Iterator[bytes]:
    """A sample has its functions and its lock, as positions in `names`, and nanoseconds."""
    strings = ["", "contentions", "count", "delay", "nanoseconds", "lock", "src/main.rs"]
    ids = range(len(strings), len(strings) + len(names))
    yield from (message(1, number(1, name) + number(2, name + 1)) for name in (1, 3))
    yield from (message(6, text.encode()) for text in strings + names)
    for each in ids:
        yield message(5, number(1, each) + number(2, each) + number(4, 6))
        yield message(4, number(1, each) + message(4, number(1, each) + number(2, each)))
    packed = [varint(each) for each in ids]
    for stack, lock, nanos in samples:
        label = message(3, number(1, 5) + number(2, ids[lock]))
        locations = message(1, b"".join(packed[function] for function in stack))
        yield message(2, locations + number(2, 1) + number(2, nanos) + label)


def main(what: str, path: str) -> None:
    samples: Iterable[Sample]
    if what == "hostile":
        names, samples = [HOSTILE, "main"], [([0, 1], 0, 3_000_000), ([1], 1, 1_000_000)]
    else:
        rng = random.Random(1)
        names = [f"shop::module_{n // 50}::function_{n}" for n in range(FUNCTIONS)]
        stacks = (rng.choices(range(FUNCTIONS), k=DEPTH) for _ in range(int(what)))
        samples = ((stack, rng.randrange(8), rng.randrange(1, 10**7)) for stack in stacks)
    with gzip.open(path, "wb", compresslevel=1) as file:
        file.write(b"".join(encode(names, samples)))


if __name__ == "__main__":
    main(*sys.argv[1:])

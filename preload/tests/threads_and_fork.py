"""Forks while other threads allocate, and prints digests of what all of them computed."""

import hashlib
import json
import os
import random
import zlib
from concurrent.futures import ThreadPoolExecutor


def digest(seed: int) -> str:
    numbers = random.Random(seed)
    rows = [{"id": row, "text": "x" * numbers.randrange(2000)} for row in range(2000)]
    # zlib allocates while other threads hold the interpreter's lock, and so while they fork.
    packed = zlib.compress(json.dumps(rows).encode())
    assert json.loads(zlib.decompress(packed)) == rows
    return hashlib.sha256(packed).hexdigest()


def digest_in_child(seed: int) -> str:
    reader, writer = os.pipe()
    child = os.fork()
    if child == 0:
        with ThreadPoolExecutor(1) as pool:
            os.write(writer, pool.submit(digest, seed).result().encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        answer = pipe.read()
    assert os.waitpid(child, 0)[1] == 0
    return answer


with ThreadPoolExecutor(4) as threads:
    pending = threads.map(digest, range(40))
    print(*map(digest_in_child, range(8)), *pending, sep="\n")

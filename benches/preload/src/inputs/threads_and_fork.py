"""Encodes, compresses and searches records on threads, then in forked children."""

import json
import os
import random
import re
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor

RECORDS: int = int(sys.argv[1])


def work(seed: int) -> int:
    rng = random.Random(seed)
    records = [
        {"id": n, "body": f"word{n} " * rng.randrange(1, 200), "tags": list(range(n % 40))}
        for n in range(RECORDS)
    ]
    pages = [json.dumps(records[n : n + 20]).encode() for n in range(0, RECORDS, 20)]
    stored = [zlib.compress(page, 1) for page in pages]
    loaded = [record for page in stored for record in json.loads(zlib.decompress(page))]
    return sum(len(re.split("7 ", record["body"].upper())) for record in loaded)


with ThreadPoolExecutor(4) as pool:
    print(list(pool.map(work, range(4))), flush=True)

for seed in range(4, 6):
    if os.fork() == 0:
        print(work(seed), flush=True)
        os._exit(0)
    if os.wait()[1] != 0:
        sys.exit("a child failed")

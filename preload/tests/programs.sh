#!/usr/bin/env bash
# programs.sh NAME: runs one real program in the current, empty directory, and prints its results.
# They must be the same with and without the preloaded library.
set -euo pipefail
tests=$(dirname "$(realpath "$0")")
root=$(realpath "$tests/../..")

run_python() {
    PYTHONMALLOC=malloc python3 -W ignore::DeprecationWarning "$tests/threads_and_fork.py"
}

run_git() {
    export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_NAME=test
    export GIT_{AUTHOR,COMMITTER}_EMAIL=test@example.com GIT_{AUTHOR,COMMITTER}_DATE='@0 +0000'
    git init -q -b main .
    for step in {1..12}; do
        seq "$step" "$step" 200000 >"numbers-$((step % 3))"
        git add .
        git commit -qm "Step $step"
    done
    git -c pack.threads=4 gc -q --aggressive
    git fsck --strict
    git clone -q --no-local . copy
    git -C copy log --patch | sha256sum
}

run_sqlite() {
    sqlite3 test.db <<'SQL'
CREATE TABLE items AS
    WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < 200000)
    SELECT id, id * 7919 % 1009 AS kind, printf('%.*c%d', id % 90, 'x', id) AS name FROM n;
CREATE INDEX by_name ON items(name);
DELETE FROM items WHERE kind % 3 = 0;
VACUUM;
SELECT kind % 10, count(DISTINCT name), length(group_concat(name)) FROM items GROUP BY 1;
PRAGMA integrity_check;
SQL
}

run_gcc() {
    gcc -O2 -w -c "$tests/interface.c" "$tests/lifetime.c"
    sha256sum ./*.o
}

run_gxx() {
    g++ -O1 -frandom-seed=1 -x c++ -o words - <<'CXX'
#include <iostream>
#include <regex>
int main() { std::cout << std::regex_replace("one two", std::regex("(\\w+) (\\w+)"), "$2 $1\n"); }
CXX
    ./words
    sha256sum words
}

run_cargo() {
    env -u CARGO_TARGET_DIR CARGO_INCREMENTAL=0 cargo build -q --offline --no-default-features \
        --manifest-path "$root/Cargo.toml" -p spanlock --target-dir target
    sha256sum target/debug/deps/*.rlib
}

run_redis() {
    local port
    port=$(python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])')
    ask() { redis-cli -p "$port" "$@"; }
    start() {
        redis-server --bind 127.0.0.1 --port "$port" --save '' --enable-debug-command local >>log &
        server=$!
        # Only the server that was just started may get the commands below.
        until [[ $(ask info 2>/dev/null) == *"process_id:$server"$'\r'*$'\n'loading:0* ]]; do
            kill -0 "$server"
            sleep 0.05
        done
    }
    stop() { kill "$server" && wait "$server"; }
    trap 'kill "$server" 2>/dev/null || true' EXIT

    start
    ask debug populate 200000 kept 100
    redis-benchmark -p "$port" -q -n 100000 -P 10 -d 200 -t set,get,incr,lpush >/dev/null &
    local load=$!
    until [[ $(ask exists key:__rand_int__) == 1 ]]; do sleep 0.01; done
    ask bgsave
    wait "$load"
    until [[ $(ask info persistence) == *rdb_bgsave_in_progress:0* ]]; do sleep 0.05; done
    ask info persistence | grep rdb_last_bgsave_status:ok
    ask get counter:__rand_int__
    ask llen mylist
    stop
    start
    ask debug digest-value kept:{0,777,199999}
    ask eval 'return #redis.call("keys", "kept:*")' 0
    stop
}

"run_$1"

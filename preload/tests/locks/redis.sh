#!/usr/bin/env bash
# Loads redis-server on a socket in the current directory, with the threads that do its input, its log and
# its freeing all at work. Only the server is preloaded.
set -euo pipefail
library=$LD_PRELOAD
unset LD_PRELOAD
ask() { redis-cli -s socket "$@"; }

LD_PRELOAD=$library redis-server --port 0 --unixsocket socket --save '' --appendonly yes --io-threads 2 >log &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
until [[ $(ask ping 2>&1) == PONG ]]; do
    kill -0 "$server"
    sleep 0.05
done

redis-benchmark -s socket -q -n 20000 -c 20 -P 10 -t set,incr,lpush >/dev/null &
load=$!
ask bgsave >/dev/null
wait "$load"
until [[ $(ask info persistence) == *rdb_bgsave_in_progress:0* ]]; do sleep 0.05; done
ask info persistence | grep rdb_last_bgsave_status
ask get counter:__rand_int__
ask llen mylist
ask flushall async >/dev/null
ask dbsize
kill "$server"
wait "$server"

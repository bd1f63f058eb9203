"""What serving.py and all_locks.py share. Each takes the library as its first argument."""

import http.client
import re
import select
import subprocess
import sys
import unittest

LIBRARY = sys.argv.pop(1)
PATIENCE = 60


def get(port, path, host="localhost"):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE)
    try:
        connection.request("GET", path, headers={"Host": host})
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def line_of(stream):
    assert select.select([stream], [], [], PATIENCE)[0], "no output"
    return stream.readline().decode()


class Case(unittest.TestCase):
    def start(self, value, *command, before=(), preload=LIBRARY, **variables):
        """Returns the process once it has said that it is ready."""
        variables.update(LD_PRELOAD=preload, SPANLOCK_HTTP=value)
        settings = [f"{name}={value}" for name, value in variables.items()]
        command = [*before, "env", *settings, *(command or ["./served", "waits"])]
        pipe = subprocess.PIPE
        process = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        self.assertEqual(line_of(process.stdout), "ready\n")
        return process

    def serve(self, *command, **options):
        process = self.start(":0", *command, **options)
        said = line_of(process.stderr)
        port = re.fullmatch(r"spanlock: serving http://127\.0\.0\.1:(\d+)/debug/pprof/\n", said)
        self.assertTrue(port, said)
        return process, int(port[1])

    def finish(self, process, output="", errors=""):
        said = process.communicate(timeout=PATIENCE)
        self.assertEqual((said[0].decode(), said[1].decode(), process.returncode), (output, errors, 0))

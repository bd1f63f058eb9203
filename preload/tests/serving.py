"""serving.py LIBRARY: SPANLOCK_HTTP, in the directory where served.c has been built."""

import gzip
import os
import pathlib
import shutil
import socket
import subprocess
import unittest

from preloaded import LIBRARY, PATIENCE, Case, get, line_of


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Serving(Case):
    def assert_free(self, port):
        socket.create_server(("127.0.0.1", port)).close()

    def assert_has_no_thread(self, process):
        """The allocator's own, `spanlock`, comes with the heap."""
        names = [name.read_text() for name in pathlib.Path(f"/proc/{process.pid}/task").glob("*/comm")]
        self.assertTrue(names)
        self.assertEqual([name for name in names if name.startswith("spanlock-")], [])

    def test_every_route_answers_and_recording_is_on(self):
        process, port = self.serve()
        for route in ["", "mutex", "block", "allocs?format=svg", "profile?seconds=1"]:
            self.assertEqual(get(port, "/debug/pprof/" + route)[0], 200, route)
        for route in ["/debug/locks", "/debug/memory", "/metrics"]:
            self.assertEqual(get(port, route)[0], 200, route)
        self.assertEqual(get(port, "/debug/pprof/cmdline"), (200, b"./served\0waits"))
        self.assertIn(b"leak_while_served", gzip.decompress(get(port, "/debug/pprof/heap")[1]))
        self.finish(process)

    def test_no_format_of_100_000_stacks_takes_over_128_mib_and_pprofs_has_them_all(self):
        process, port = self.serve("./served", "has-many-stacks", SPANLOCK_HEAP_SAMPLE_INTERVAL=1)

        def peak_mib():
            status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
            return int(status.split("VmHWM:")[1].split()[0]) // 1024

        before, bodies = peak_mib(), {}
        for route in ["allocs", "allocs?debug=1", "allocs?format=svg", "allocs?seconds=1", "peak?debug=1"]:
            status, bodies[route] = get(port, "/debug/pprof/" + route)
            self.assertEqual(status, 200, route)
            self.assertLessEqual(peak_mib() - before, 128, route)
        print(f"100,000 stacks took {peak_mib() - before} MiB")
        self.assertIn(b"[smaller stacks]", bodies["allocs?debug=1"])
        self.assertIn(b"[smaller stacks]", bodies["allocs?format=svg"])
        pathlib.Path("many.pb.gz").write_bytes(bodies["allocs"])
        raw = subprocess.check_output(["go", "tool", "pprof", "-raw", "-symbolize=none", "many.pb.gz"])
        self.assertGreaterEqual(raw.count(b"bytes:[64]"), 100_000)
        self.finish(process)

    def test_an_address_is_read_as_people_type_it(self):
        forms = ["127.0.0.1:{}", "LocalHost:{}", '"127.0.0.1:{}"', " ':{}'\r", "{}", "http://localhost:{}/debug/"]
        for form in forms:
            port = free_port()
            process = self.start(form.format(port))
            with open(f"/proc/{process.pid}/net/tcp") as sockets:
                self.assertIn(f" 0100007F:{port:04X} 00000000:0000 0A ", sockets.read(), form)
            self.assertEqual(get(port, "/metrics")[0], 200, form)
            self.finish(process)

    def test_off_starts_nothing(self):
        for value in ["", "off", '""', "0"]:
            process = self.start(value)
            self.assert_has_no_thread(process)
            self.finish(process)

    def test_a_bad_address_costs_one_line_however_many_programs_follow(self):
        script = "/bin/true; exec ./served waits"
        for value in ["on", "1", "localhost", "127.0.0.1", "::1", ":65536", "https://localhost:1/"]:
            line = f"spanlock: SPANLOCK_HTTP={value} is ignored: it is not an address such as 127.0.0.1:6060\n"
            self.finish(self.start(value, "bash", "-c", script), errors=line)

    def test_a_busy_address_costs_one_line(self):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            cause = f"cannot listen on 127.0.0.1:{port}: Address already in use (os error 98)"
            self.finish(self.start(port), errors=f"spanlock: SPANLOCK_HTTP={port} is ignored: {cause}\n")

    def test_only_addresses_and_localhost_are_answered_unless_others_are_listed(self):
        hosts = ["localhost:1", "127.0.0.1", "[::1]", "shop.test"]
        for listed, statuses in [("", [200, 200, 200, 403]), ("shop.test", [403, 403, 403, 200])]:
            process, port = self.serve(SPANLOCK_HTTP_HOSTS=listed)
            self.assertEqual([get(port, "/metrics", host)[0] for host in hosts], statuses)
            self.finish(process)

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file to any group")
    def test_a_privileged_program_does_not_serve(self):
        if os.statvfs(".").f_flag & os.ST_NOSUID:
            self.skipTest("this file system ignores set-group-ID")
        shutil.chown("served-linked", group=65534)
        os.chmod("served-linked", 0o2755)
        process = self.start(":0", "./served-linked", "waits", preload="")
        self.assert_has_no_thread(process)
        self.finish(process, errors="spanlock: SPANLOCK_HTTP=:0 is ignored: the program is privileged\n")

    def test_the_program_that_a_wrapper_becomes_serves_on_the_same_port(self):
        for shell in ["sh", "bash"]:
            process, port = self.serve(shell, "-c", "/bin/true; exec env ./served waits")
            self.assertEqual(get(port, "/debug/pprof/cmdline")[1], b"./served\0waits")
            self.finish(process)

    @unittest.skipUnless(os.geteuid() == 0, "only root can give up root")
    def test_a_wrapper_that_keeps_its_capabilities_for_a_moment_is_not_aborted(self):
        # The other user can read this copy.
        os.chmod(".", 0o755)
        library = shutil.copy(LIBRARY, os.getcwd())
        ids = ["--reuid=65534", "--regid=65534", "--clear-groups"]
        process, port = self.serve("setpriv", *ids, "./served", "waits", preload=library)
        self.assertIn("is not served until the next exec", line_of(process.stderr))
        self.assertEqual(get(port, "/debug/pprof/cmdline")[1], b"./served\0waits")
        self.finish(process)

    @unittest.skipUnless(os.geteuid() == 0, "only root can give up root")
    def test_nor_is_a_program_whose_heap_has_a_background_thread(self):
        self.finish(self.start("", "./served", "changes-ids"))

    def test_a_signal_that_the_program_blocks_stays_pending(self):
        script = """
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPROF])
os.kill(os.getpid(), signal.SIGPROF)
print("ready", flush=True)
sys.stdin.read()
signal.sigwait([signal.SIGPROF])"""
        process, port = self.serve("/usr/bin/python3", "-c", script)
        self.assertEqual(get(port, "/debug/pprof/mutex")[0], 200)
        self.finish(process)

    def test_a_started_program_is_silent(self):
        for parent in [["bash", "-c", "./served waits; true"], ["./served", "starts", "./served", "waits"]]:
            process, port = self.serve(*parent)
            self.assertEqual(get(port, "/debug/pprof/cmdline")[1].decode().split("\0"), parent)
            self.finish(process)

    def test_a_program_started_after_the_first_has_gone_leaves_the_port(self):
        script = "(while kill -0 $$ 2>&-; do sleep 0.02; done; exec ./served waits) <&0 & echo ready"
        process, port = self.serve("bash", "-c", script)
        process.wait(PATIENCE)
        self.assertEqual(line_of(process.stdout), "ready\n")
        self.assert_free(port)
        self.finish(process)

    def test_a_later_process_with_the_owners_id_does_not_serve(self):
        script = f"LD_PRELOAD='{LIBRARY}' SPANLOCK_HTTP=:0,owner=$$.1 exec ./served waits"
        process = self.start("", "bash", "-c", script, preload="")
        self.assert_has_no_thread(process)
        self.finish(process)

    def test_a_started_program_serves_an_address_of_its_own(self):
        own = free_port()
        process, _ = self.serve("bash", "-c", f"SPANLOCK_HTTP={own} ./served waits; true")
        self.assertEqual(get(own, "/debug/pprof/cmdline")[1], b"./served\0waits")
        self.finish(process)

    def test_a_daemon_does_not_keep_the_port(self):
        process, port = self.serve("./served", "daemonises")
        process.wait(PATIENCE)
        self.assert_free(port)
        self.finish(process, "goodbye\n")

    def test_the_programs_descriptors_and_the_servers_never_meet(self):
        for before in [[], ["./served", "without-close_range"]]:
            process, port = self.serve("./served", "reuses-descriptors", before=before)
            self.assertEqual(get(port, "/debug/pprof/heap")[0], 200)
            self.finish(process)

            process, port = self.serve("./served", "closes-output", before=before)
            self.assertEqual([line_of(process.stdout), line_of(process.stderr)], ["", ""])
            self.assertEqual(get(port, "/metrics")[0], 200)
            self.finish(process)

    def test_it_does_not_serve_from_the_programs_descriptors(self):
        process = self.start(":0", before=["./served", "without-close_range", "./served", "without-unshare"])
        self.assertIn("is ignored: cannot get a table of descriptors", line_of(process.stderr))
        self.finish(process)

    def test_the_program_exits_in_the_middle_of_requests(self):
        process, port = self.serve(SPANLOCK_PROFILE_DIR="served.profiles")
        for route in ["profile?seconds=300", "mutex?seconds=300", "heap"]:
            client = socket.create_connection(("127.0.0.1", port))
            self.addCleanup(client.close)
            client.sendall(f"GET /debug/pprof/{route} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        get(port, "/debug/pprof/cmdline")
        self.finish(process)
        self.assertIn(f"served.{process.pid}.heap.pb.gz", os.listdir("served.profiles"))

    def test_the_process_ends_with_its_last_own_thread_and_not_before(self):
        for habit in ["leaves-main", "child-leaves-main"]:
            process, port = self.serve("./served", habit)
            self.assertEqual(get(port, "/debug/pprof/mutex?seconds=1")[0], 200)
            self.assertRegex(get(port, "/debug/threads")[1], rb"in (__GI___libc_)?read\b|in (__GI___)?wait4")
            self.finish(process, "last thread\ngoodbye\n")

    def test_a_program_with_its_own_allocator_is_served(self):
        process, port = self.serve("./served-jemalloc", "waits")
        self.assertNotIn(b"leak_while_served", gzip.decompress(get(port, "/debug/pprof/heap")[1]))
        self.finish(process)


unittest.main()

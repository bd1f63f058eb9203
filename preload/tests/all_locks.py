"""all_locks.py LIBRARY: other libraries' locks, in the directory where `.ci/all-locks` has built its programs."""

import collections
import glob
import os
import re
import shutil
import subprocess
import tempfile
import unittest

from preloaded import LIBRARY, Case, get

TESTS = os.path.dirname(os.path.abspath(__file__))
# Each holder keeps its waiter asleep for 50 ms, and the profiles may be 5% out.
LEAST_WAIT = 47.5

Sample = collections.namedtuple("Sample", "value lock stack")


def output_of(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, f"{command} ended with {done.returncode}:\n{done.stdout[-5000:]}{done.stderr[-5000:]}"
    return done


class Run:
    """A program that has run to its end, and the profiles that it has left."""

    def __init__(self, *command, preload=LIBRARY, **variables):
        self.directory = tempfile.mkdtemp(dir=os.getcwd())
        variables.update(LD_PRELOAD=preload, SPANLOCK_PROFILE_DIR=self.directory)
        done = output_of(*command, env={**os.environ, **variables}, cwd=tempfile.mkdtemp(dir=os.getcwd()))
        self.output, self.errors = done.stdout, done.stderr

    def samples(self, kind, *options, files="*", column="delay"):
        """From the files of all its processes, as pprof reads them. Times are in milliseconds."""
        paths = glob.glob(f"{self.directory}/{files}.{kind}.pb.gz")
        assert paths, f"no {kind} profile among {os.listdir(self.directory)}"
        options = options or ["-symbolize=none"]
        unit = ["-unit=ms"] * (column == "delay")
        traces = output_of("go", "tool", "pprof", "-traces", f"-sample_index={column}", *unit, *options, *paths)
        samples = []
        for trace in re.split(r"^-+\+-+\n", traces.stdout, flags=re.M)[1:-1]:
            lock = re.search(r"^ +lock: +(.*)", trace, re.M)
            value, frames = re.search(r"^ *([\d.]+)(?:ms)?   (.*)", trace, re.M | re.S).groups()
            stack = [frame.strip().removesuffix(" (inline)") for frame in frames.splitlines()]
            samples.append(Sample(float(value), lock and lock[1], stack))
        return samples


def is_named(frame, function):
    return frame.split("::")[-1] == function


def under(samples, function):
    return [sample for sample in samples if any(is_named(frame, function) for frame in sample.stack)]


def total(samples):
    return sum(sample.value for sample in samples)


def at(program):
    return os.path.abspath(program)


class Locks(Case):
    def assert_leaf(self, samples, function, lock):
        found = [sample for sample in samples if is_named(sample.stack[0], function) and sample.lock == lock]
        self.assertGreater(total(found), LEAST_WAIT, f"{function} on {lock} in {samples}")

    def assert_contention(self, run, locks, *options):
        mutex, block = run.samples("mutex", *options), run.samples("block", *options)
        for name, lock in locks.items():
            self.assert_leaf(mutex, f"hold_{name}", lock)
            self.assert_leaf(block, f"wait_for_{name}", lock)
        return mutex + block


class C(Locks):
    @classmethod
    def setUpClass(cls):
        cls.expected = output_of("./results").stdout.splitlines()

    def run_results(self, **variables):
        run = Run(at("results"), **variables)
        lines = run.output.splitlines()
        for number, (line, expected) in enumerate(zip(lines, self.expected)):
            heading = (line for line in reversed(lines[: number + 1]) if not line.startswith(" "))
            self.assertEqual(line, expected, f"in line {number + 1}, under {next(heading)!r}")
        self.assertEqual(len(lines), len(self.expected))
        return run

    def test_results_are_libcs_and_a_cancelled_wait_is_over(self):
        run = self.run_results()
        self.assertLessEqual({"pthread_mutex", "pthread_rwlock"}, {sample.lock for sample in run.samples("block")})
        # A forked child's profile has what it inherited.
        for path in glob.glob(f"{run.directory}/*.wait.pb.gz"):
            waits = run.samples("wait", files=os.path.basename(path).removesuffix(".wait.pb.gz"))
            cancelled = total(under(waits, "await_cancellation"))
            self.assertTrue(57 < cancelled < 1.05 * float(run.errors), f"{cancelled} ms of {run.errors}")

    def test_results_are_libcs_when_every_wait_is_recorded(self):
        self.run_results(SPANLOCK_LOCK_THRESHOLD="0")

    def test_off_passes_everything_through(self):
        run = self.run_results(SPANLOCK_ALL_LOCKS="off")
        for kind in ["mutex", "block", "wait"]:
            theirs = [sample for sample in run.samples(kind) if not (sample.lock or "").startswith("spanlock.")]
            self.assertEqual(theirs, [], kind)


class Cpp(Locks):
    LOCKS = dict.fromkeys(["mutex", "timed", "lent"], "pthread_mutex") | dict.fromkeys(["written", "read"], "pthread_rwlock")

    def check(self, run, *options):
        self.assertEqual(run.errors, "")
        contention = self.assert_contention(run, self.LOCKS, *options)
        self.assertEqual(under(contention, "await_condition"), [])
        waits = run.samples("wait", *options)
        self.assert_leaf(waits, "await_condition", None)
        for name in self.LOCKS:
            self.assertEqual(under(waits, f"wait_for_{name}"), [])

    def check_stripped(self, original, *opener):
        """pprof finds the names in the original, once that is where the stripped copy was."""
        copy = at(f"stripped-{original}")
        output_of("strip", original, "-o", copy)
        run = Run(*opener, copy)
        shutil.copy(original, copy)
        self.check(run, "-symbolize=local", "-noinlines")

    def test_a_program(self):
        self.check(Run(at("contend")))

    def test_a_library_that_is_opened_later(self):
        self.check(Run(at("opener"), at("contend.so")))

    def test_a_stripped_program(self):
        self.check_stripped("contend")

    def test_a_stripped_library(self):
        self.check_stripped("contend.so", at("opener"))

    def test_a_program_with_jemalloc(self):
        run = Run(at("contend-jemalloc"), MALLOC_CONF="background_thread:true")
        self.check(run)

    def test_a_replaced_clock_turns_it_off_with_a_word(self):
        run = Run(at("contend"), preload=f"{LIBRARY} {at('clock.so')}")
        self.assertRegex(run.errors, r"\Aspanlock: another library replaces clock_gettime.*\n\Z")
        self.assertEqual(under(run.samples("mutex"), "hold_mutex"), [])

    def test_the_live_view_names_a_cycle(self):
        for program in ["./contend", "./contend-jemalloc"]:
            process, port = self.serve(program, "deadlock")
            view = get(port, "/debug/locks")[1].decode()
            self.assertIn("Deadlock: a cycle of 2 threads", view)
            for waiter, holder in [("eastbound", "westbound"), ("westbound", "eastbound")]:
                self.assertRegex(view, rf"{waiter}.* has waited .*pthread_mutex.*\n.*\n.*held by .*{holder}")
            self.finish(process)


class Programs(Locks):
    def test_pythons_threading_tests(self):
        tests = "threading thread threading_local threadsignals threadedtempfile queue".split()
        # These fail on a busy host with any allocator: they give threads a fraction of a second to get somewhere.
        timed = "BarrierTests.test_default_timeout BarrierTests.test_repr BarrierTests.test_timeout EventTests.test_set_and_clear"
        ignored = (f"--ignore=*.{name}" for name in timed.split())
        run = Run("/usr/bin/python3", "-m", "test", "-j3", *ignored, *(f"test_{name}" for name in tests))
        self.assertIn(f"All {len(tests)} tests OK", run.output)
        largest = max(glob.glob(f"{run.directory}/python*.wait.pb.gz"), key=os.path.getsize)
        waits = run.samples("wait", files=os.path.basename(largest).removesuffix(".wait.pb.gz"))
        self.assertTrue(under(waits, "PyEval_RestoreThread"), "no wait for the GIL")

    def test_redis_under_load(self):
        run = Run(f"{TESTS}/locks/redis.sh")
        self.assertEqual(run.output.split(), ["rdb_last_bgsave_status:ok", "20000", "20000", "0"])
        self.assertTrue(under(run.samples("wait", files="redis*"), "bioProcessBackgroundJobs"))


class Linking(Locks):
    LOCKS = {"std": "std::sync::Mutex", "pthread": "pthread_mutex"}

    def check(self, run):
        self.assert_contention(run, self.LOCKS)
        mutex, block = (run.samples(kind, column="contentions") for kind in ["mutex", "block"])
        for name, lock in self.LOCKS.items():
            for samples, function in [(block, f"wait_for_{name}"), (mutex, f"hold_{name}")]:
                self.assertEqual(total(it for it in under(samples, function) if it.lock == lock), 1, samples)

    def test_fat_lto(self):
        self.check(Run(at("linked-lto"), preload=""))

    def test_static(self):
        self.assertNotIn("INTERP", output_of("readelf", "--program-headers", "linked-static").stdout)
        self.check(Run(at("linked-static"), preload=""))

    def test_a_shared_library_sees_its_own_locks_and_exports_nothing_of_libcs(self):
        exported = output_of("nm", "--dynamic", "--defined-only", "--just-symbols", "linked.so").stdout
        self.assertEqual(exported.split(), ["contend"])
        self.check(Run(at("opener"), at("linked.so"), preload=""))

    def test_linked_and_preloaded_counts_each_wait_once_and_serves_once(self):
        for command in [[at("linked-lto")], [at("opener"), at("linked.so")]]:
            run = Run(*command, SPANLOCK_HTTP=":0")
            self.assertRegex(run.errors, r"\Aspanlock: serving .*\n\Z")
            self.check(run)


unittest.main()

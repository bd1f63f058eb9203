//! `spanlock run`, on a C program and on the shell.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::Duration;
use std::{fs, thread};

use crate::{Desk, Outcome, assert_line};

impl Desk {
    fn with_program(flags: &[&str]) -> Self {
        let desk = Self::new();
        desk.write("contend.c", include_str!("contend.c"));
        desk.tool(
            "cc",
            &[
                &[
                    "-g",
                    "-pthread",
                    "-Wl,--build-id",
                    "-o",
                    "contend",
                    "contend.c",
                ],
                flags,
            ]
            .concat(),
        );
        desk
    }

    fn tool(&self, name: &str, arguments: &[&str]) {
        let status = Command::new(name)
            .args(arguments)
            .current_dir(self.path(""))
            .status();
        assert!(status.unwrap().success());
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = self.command("run --out out -- sh -c");
        command.arg(script);
        command
    }
}

/// In a group of its own, as a shell starts a job. Returns once it has printed a line.
fn start(command: &mut Command) -> Child {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    // A job in the background, as CI may be, has it ignored.
    // SAFETY: the call is safe after a fork.
    unsafe { piped.pre_exec(|| Ok(_ = libc::signal(libc::SIGINT, libc::SIG_DFL))) };
    let mut child = piped.process_group(0).spawn().unwrap();
    BufReader::new(child.stdout.as_mut().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    child
}

fn send(signal: libc::c_int, to: i32) {
    // SAFETY: it takes no pointer, and the process or group is the test's own.
    assert_eq!(unsafe { libc::kill(to, signal) }, 0);
}

fn program_of(run: &Child) -> i32 {
    let children = fs::read_to_string(format!("/proc/{0}/task/{0}/children", run.id()));
    children.unwrap().trim().parse().unwrap()
}

fn eventually(mut condition: impl FnMut() -> bool) {
    let waited = |_| {
        thread::sleep(Duration::from_millis(100));
        condition()
    };
    assert!((0..1200).any(waited));
}

#[test]
fn it_names_the_holder_the_waiter_and_the_peak_of_a_child_process() {
    let desk = Desk::with_program(&[]);
    let outcome = Outcome::from(desk.shell("./contend; true").output().unwrap()).expect(0);
    assert_eq!(outcome.out, "done\n");
    let (holders, rest) = outcome.err.split_once("Who waited (").unwrap();
    assert_line(holders, &["hold_it", "contend.c:"]);
    assert_line(rest, &["wait_for_it"]);
    assert_line(rest, &["64.0 MiB", "spike"]);
    assert_line(&desk.read("out/report.html"), &["<title>hold_it ("]);
    desk.run("check out --max 10ms --function hold_it")
        .expect(1);

    // A file says what it is under any name.
    let mut files = fs::read_dir(desk.path("out"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let block = files
        .find(|it| it.to_string_lossy().ends_with("block.pb.gz"))
        .unwrap();
    fs::copy(block, desk.path("mutex.pb.gz")).unwrap();
    assert_eq!(desk.json("top mutex.pb.gz")["kind"], "block");
}

#[test]
fn input_output_arguments_and_status_pass_through() {
    let desk = Desk::new();
    let mut command = desk.shell(r#"echo ready; cat; printf '[%s]' "$@"; echo oops >&2; exit 7"#);
    let mut child = start(command.args(["sh", "--out", "a b", "", "$HOME"]));
    child.stdin.take().unwrap().write_all(b"typed ").unwrap();
    let outcome = Outcome::from(child.wait_with_output().unwrap()).expect(7);
    assert_eq!(outcome.out, "typed [--out][a b][][$HOME]");
    assert!(outcome.err.starts_with("oops\n"), "{outcome:?}");
}

#[test]
fn the_program_has_the_signal_mask_and_dispositions_that_it_would_have_had() {
    let desk = Desk::new();
    let masks = |prefix: &str| {
        let script =
            format!("trap '' HUP PIPE; exec {prefix} grep -E '^Sig(Blk|Ign)' /proc/self/status");
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &script, env!("CARGO_BIN_EXE_spanlock")])
            .current_dir(desk.path(""));
        // Without a thread of ours, whose start blocks signals for a moment.
        shell
            .env("HOME", desk.path(""))
            .env("SPANLOCK_PROFILE_INTERVAL", "off");
        Outcome::from(shell.output().unwrap()).expect(0).out
    };
    assert_eq!(masks("\"$0\" run --"), masks(""));
}

#[test]
fn ctrl_c_or_a_kill_still_gives_a_report() {
    type Target = fn(&Child) -> i32;
    let desk = Desk::with_program(&[]);
    let cases: [(_, Target); 3] = [
        (libc::SIGINT, |run| -(run.id() as i32)),
        (libc::SIGTERM, |run| run.id() as i32),
        (libc::SIGKILL, program_of),
    ];
    for (signal, target) in cases {
        let child = start(&mut desk.command(&format!("run --out {signal} ./contend stay")));
        eventually(|| desk.run(&format!("top {signal}")).out.contains("hold_it"));
        send(signal, target(&child));
        let outcome = Outcome::from(child.wait_with_output().unwrap());
        assert_eq!(outcome.status.signal(), Some(signal));
        assert_line(&outcome.err, &["hold_it"]);
        assert!(
            desk.read(&format!("{signal}/report.html"))
                .contains("hold_it")
        );
    }
}

#[test]
fn a_signal_that_the_program_handles_ends_nothing() {
    let desk = Desk::new();
    let child =
        start(&mut desk.shell("trap 'exit 9' USR1; echo ready; while :; do sleep 0.1; done"));
    send(libc::SIGUSR1, child.id() as i32);
    Outcome::from(child.wait_with_output().unwrap()).expect(9);
}

#[test]
fn the_program_does_not_outlive_a_command_that_is_killed() {
    let desk = Desk::new();
    let mut child = start(&mut desk.shell("echo ready; exec sleep 600"));
    let stat = format!("/proc/{}/stat", program_of(&child));
    child.kill().unwrap();
    child.wait().unwrap();
    eventually(|| fs::read_to_string(&stat).map_or(true, |it| it.contains(") Z")));
}

#[test]
fn an_earlier_run_is_neither_counted_nor_lost() {
    let desk = Desk::with_program(&[]);
    desk.run("run --out out ./contend").expect(0);
    assert_line(
        &desk.run("run --out out true").expect(0).err,
        &["out/earlier-1"],
    );
    desk.run("check out --max 0").expect(0);
    desk.run("check out/earlier-1 --max 0").expect(1);
    for number in 1..=2 {
        assert_line(
            &desk.run("run true").expect(0).err,
            &[&format!("spanlock-{number}/report.html")],
        );
    }
}

#[test]
fn a_program_that_cannot_be_profiled_runs_and_is_told_of() {
    let desk = Desk::with_program(&["-static"]);
    let outcome = desk.run("run ./contend").expect(0);
    assert_eq!(outcome.out, "done\n");
    assert_line(
        &outcome.err,
        &["./contend cannot be profiled", "statically linked"],
    );

    // Only root can give a file away. Others have the system's.
    fs::copy("/bin/true", desk.path("su")).unwrap();
    let is_own = chown(desk.path("su"), Some(65534), None).is_ok();
    fs::set_permissions(desk.path("su"), fs::Permissions::from_mode(0o4755)).unwrap();
    let outcome = desk.run(if is_own {
        "run ./su"
    } else {
        "run su --version"
    });
    assert_line(&outcome.err, &["cannot be profiled", "set-user-ID"]);
}

#[test]
fn what_cannot_start_is_one_line_with_the_shells_status() {
    let desk = Desk::new();
    desk.write("notes", "");
    for (program, status) in [
        ("no-such-program", 127),
        ("./absent", 127),
        ("./notes", 126),
    ] {
        let err = desk.run(&format!("run {program}")).expect(status).err;
        assert!(err.lines().count() == 1 && err.contains(program), "{err}");
    }
    desk.run("run --out notes/out true")
        .refused("cannot create notes/out");
}

#[test]
fn it_works_from_a_home_whose_path_the_loader_cannot_take() {
    let desk = Desk::with_program(&[]);
    let mut command = desk.command("run ./contend");
    let outcome = Outcome::from(command.env("HOME", desk.path("my home")).output().unwrap());
    assert_line(&outcome.expect(0).err, &["hold_it"]);
}

#[test]
fn a_stripped_program_is_named_from_its_own_build_alone() {
    let desk = Desk::with_program(&[]);
    desk.tool("strip", &["-o", "stripped", "contend"]);
    desk.tool(
        "cc",
        &[
            "-O1",
            "-Wl,--build-id",
            "-pthread",
            "-o",
            "other",
            "contend.c",
        ],
    );
    assert_line(
        &desk.run("run --out out ./stripped").expect(0).err,
        &["stripped+0x"],
    );
    let named = desk.run("top out --binary contend").expect(0).out;
    assert_line(&named, &["hold_it", "contend.c:"]);
    assert!(!named.contains("is stripped"), "{named}");
    desk.run("top out --binary other")
        .refused("its build ID differs");
    desk.run("top out --binary stripped")
        .refused("it is stripped too");
}

#[test]
fn it_serves_the_pages_while_the_program_runs() {
    let desk = Desk::with_program(&[]);
    let mut child = start(&mut desk.command("run --serve 127.0.0.1:0 ./contend stay"));
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    let url = line.split_whitespace().last().unwrap();
    let top = desk.run(&format!("top {url}"));
    let window = desk.json(&format!("top {url} --seconds 1 --lock pthread_mutex"));
    send(libc::SIGTERM, child.id() as i32);
    child.wait_with_output().unwrap();
    assert_line(&top.expect(0).out, &["hold_it"]);
    assert_eq!(window["total"], 0);
}

#[test]
fn what_a_forked_child_inherited_counts_once() {
    let desk = Desk::with_program(&[]);
    desk.run("run --out out ./contend fork").expect(0);
    assert_line(
        &desk.run("top out --kind allocs").out,
        &["MiB that forked children inherited"],
    );
    assert_eq!(
        desk.json("top out --kind allocs --function spike")["total"],
        2 * (64 << 20)
    );
    assert_eq!(
        desk.json("top out --kind block --function wait_for_it")["rows"][0]["count"],
        1
    );
}

#[test]
fn it_stops_and_goes_on_with_the_program() {
    let desk = Desk::new();
    let by_itself = "echo ready; kill -TSTP $$; exit 5";
    let when_told = "trap 'kill -STOP $$; exit 5' TSTP; echo ready; while :; do sleep 0.1; done";
    for script in [by_itself, when_told] {
        let child = start(&mut desk.shell(script));
        if script == when_told {
            send(libc::SIGTSTP, child.id() as i32);
        }
        let stat = format!("/proc/{}/stat", child.id());
        eventually(|| fs::read_to_string(&stat).unwrap().contains(") T"));
        send(libc::SIGCONT, child.id() as i32);
        Outcome::from(child.wait_with_output().unwrap()).expect(5);
    }
}

#[test]
fn an_output_that_is_closed_is_closed_for_the_other_side() {
    let desk = Desk::new();
    let mut child = start(&mut desk.shell("echo ready; exec >&-; read line"));
    std::io::read_to_string(child.stdout.take().unwrap()).unwrap();
    Outcome::from(child.wait_with_output().unwrap()).expect(1);

    let mut shell = Command::new("sh");
    shell
        .args([
            "-c",
            "\"$0\" run /bin/echo >&-",
            env!("CARGO_BIN_EXE_spanlock"),
        ])
        .current_dir(desk.path(""));
    shell
        .env("HOME", desk.path(""))
        .env("SPANLOCK_PROFILE_INTERVAL", "1s");
    let err = Outcome::from(shell.output().unwrap()).expect(1).err;
    assert!(!err.contains("does nothing"), "{err}");
}

//! A walk from `sp` and `pc` alone, against one that has all the registers.

use std::ffi::c_int;
use std::hint::black_box;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError, mpsc};
use std::time::Duration;
use std::{fs, mem, ptr, thread};

use super::*;
use crate::os::threads::ThreadId;
use crate::unwind::with_stack_at;

static NEVER: AtomicU32 = AtomicU32::new(0);

fn walker() -> Walker {
    let region = |line: &str| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        rest.starts_with("r-x").then(|| hex(start)..hex(end))
    };
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let code = maps.lines().filter_map(region).collect();
    Walker::new(Memory::open().unwrap(), code)
}

/// Runs `sleep`, which never returns, and gives its true stack and the one that a `Walker` finds.
fn both_stacks(sleep: fn()) -> (Vec<u64>, Vec<u64>) {
    static TURN: Mutex<()> = Mutex::new(());
    static SEEN: Mutex<Option<(Registers, Vec<u64>)>> = Mutex::new(None);
    // It interrupts only a sleep, so it may lock and allocate.
    extern "C" fn report(_: c_int, _: usize, context: &libc::ucontext_t) {
        let registers = Registers::interrupted(context);
        *SEEN.lock().unwrap() = Some((registers, with_stack_at(registers, <[u64]>::to_vec)));
    }

    let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    let (send, id) = mpsc::channel();
    thread::spawn(move || {
        send.send(ThreadId::current()).unwrap();
        litter(black_box(40));
        black_box(sleep)();
    });
    let (id, pause) = (id.recv().unwrap(), Duration::from_millis(5));
    let is_asleep = || {
        let used = id.cpu_time();
        thread::sleep(pause);
        id.stat().unwrap().state == 'S' && id.cpu_time() == used
    };
    while !is_asleep() {}
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        action.sa_sigaction = report as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        libc::sigaction(libc::SIGUSR1, &action, ptr::null_mut());
        libc::syscall(libc::SYS_tgkill, libc::getpid(), id.0, libc::SIGUSR1);
    }
    loop {
        thread::sleep(pause);
        if let Some((registers, truth)) = SEEN.lock().unwrap().take() {
            return (truth, walker().stack(registers.sp, registers.pc));
        }
    }
}

/// Leaves frames behind, with frame pointers and with both kinds of call.
#[inline(never)]
fn litter(depth: usize) {
    #[repr(align(32))]
    struct Aligned(usize);
    match black_box(&Aligned(depth)).0 {
        0 => {}
        _ if depth.is_multiple_of(2) => litter(depth - 1),
        _ => black_box(litter as fn(usize))(depth - 1),
    }
    black_box(());
}

/// Sleeps in a function of libc that saves no register, below a frame that is left uninitialized.
#[inline(never)]
fn sleep_below<T>() {
    let local = mem::MaybeUninit::<T>::uninit();
    loop {
        black_box(&local);
        // SAFETY: the word is static, and there is no timeout.
        unsafe { libc::syscall(libc::SYS_futex, &NEVER, libc::FUTEX_WAIT, 0, 0usize) };
    }
}

#[repr(align(64))]
struct Aligned<const BYTES: usize>([u8; BYTES]);

#[track_caller]
fn assert_whole(sleep: fn()) {
    let (truth, found) = both_stacks(sleep);
    assert!(truth.len() > 4, "{truth:x?}");
    assert_eq!(found[2..], truth[2..]);
    // Without the link register, only the function is sure.
    assert!(cfg!(target_arch = "aarch64") || found[1] == truth[1]);
}

#[test]
fn a_stack_through_stds_frame_pointers_is_whole() {
    assert_whole(|| {
        loop {
            thread::park();
        }
    });
    assert_whole(|| {
        loop {
            thread::sleep(Duration::from_secs(1000));
        }
    });
    assert_whole(|| {
        sleep_below::<[u8; 600]>();
        black_box(())
    });
}

#[test]
#[cfg_attr(
    target_arch = "aarch64",
    ignore = "such a caller of a leaf is not found"
)]
fn stale_frames_in_an_aligned_frame_of_any_size_are_passed_over() {
    assert_whole(|| {
        sleep_below::<Aligned<600>>();
        black_box(())
    });
    assert_whole(|| {
        sleep_below::<Aligned<9000>>();
        black_box(())
    });
    assert_whole(|| {
        sleep_below::<Aligned<100_000>>();
        black_box(())
    });
}

#[cfg(target_arch = "x86_64")]
mod frames_of_c {
    use super::*;

    /// A function that waits on the futex in its first argument, between the instructions given.
    macro_rules! sleeper {
        ($name:ident, [$($before:literal),*], $after:literal) => {
            #[unsafe(naked)]
            extern "C" fn $name(_: &AtomicU32) {
                std::arch::naked_asm!(
                    $($before,)*
                    "2: mov eax, 202; xor esi, esi; xor edx, edx; xor r10d, r10d; syscall; jmp 2b",
                    $after,
                )
            }
        };
        ($name:ident, $room:literal) => {
            sleeper!($name, [
                ".cfi_startproc; push rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16",
                "mov rbp, rsp; .cfi_def_cfa_register rbp; push rbx; .cfi_offset rbx, -24",
                $room
            ], ".cfi_endproc");
        };
    }

    sleeper!(fixed, "sub rsp, 1000");
    sleeper!(
        probed_as_by_gcc,
        "lea r11, [rsp - 8192]; 3: sub rsp, 4096; or qword ptr [rsp], 0; cmp rsp, r11; jne 3b; sub rsp, 8"
    );
    sleeper!(with_alloca, "mov eax, 1000; sub rsp, rax");
    sleeper!(without_tables, ["push 0; push 0"], "");

    fn by_pointer(function: extern "C" fn(&AtomicU32)) {
        black_box(function)(&NEVER);
        NEVER.load(Relaxed);
    }

    #[test]
    fn a_frame_of_fixed_size_is_passed_whoever_called_it() {
        assert_whole(|| by_pointer(fixed));
        assert_whole(|| by_pointer(probed_as_by_gcc));
    }

    #[test]
    fn a_frame_of_unknown_size_is_passed_only_if_the_call_names_it() {
        assert_whole(|| {
            with_alloca(&NEVER);
            black_box(())
        });
        let (truth, found) = both_stacks(|| by_pointer(with_alloca));
        assert_eq!(found, [truth[0], TRUNCATED]);
    }

    #[test]
    fn a_leaf_without_tables_has_its_callers() {
        static FUNCTION: Mutex<Option<extern "C" fn(&AtomicU32)>> = Mutex::new(None);
        let [(truth, _), (_, found)] = [fixed, without_tables].map(|function| {
            *FUNCTION.lock().unwrap() = Some(function);
            both_stacks(|| {
                let function = FUNCTION.lock().unwrap().unwrap();
                by_pointer(function);
            })
        });
        assert_eq!(found[1..], truth[1..]);
    }
}

#[test]
fn nonsense_in_the_registers_gives_a_cut_stack() {
    let (here, mut walker) = (Registers::here(), walker());
    for bad in [0, 8, 4096, 1 << 46, u64::MAX - 7, u64::MAX] {
        assert_eq!(walker.stack(bad, here.pc), [here.pc, TRUNCATED]);
        assert_eq!(walker.stack(bad, bad), [bad, TRUNCATED]);
    }
}

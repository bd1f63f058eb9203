//! Futex calls that look like a lock's, from memory that is not. `preload/tests` has the rest of what must
//! stay as it is.

use std::io::Error;
use std::ptr::null_mut;

use libc::{FUTEX_PRIVATE_FLAG, FUTEX_WAIT, FUTEX_WAIT_BITSET, FUTEX_WAKE, SYS_futex};

use crate::turn;

/// The error of a wait that must not sleep.
fn refusal(address: usize, operation: i32, value: u32) -> i32 {
    // SAFETY: a wait writes nothing.
    let result = unsafe {
        libc::syscall(
            SYS_futex,
            address,
            operation | FUTEX_PRIVATE_FLAG,
            value,
            0usize,
            0usize,
            !0,
        )
    };
    assert_eq!(result, -1);
    Error::last_os_error().raw_os_error().unwrap()
}

#[test]
fn any_words_beside_unreadable_pages_get_the_kernels_answer() {
    const VALUES: [u32; 6] = [0, 1, 2, 1 << 30, (1 << 31) - 1, u32::MAX];
    let _turn = turn();
    // SAFETY: a new mapping, whose middle page stays readable, and which is never unmapped.
    let (words, page) = unsafe {
        let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        let middle = libc::mmap(null_mut(), 3 * page, 0, flags, -1, 0).byte_add(page);
        assert_eq!(
            libc::mprotect(middle, page, libc::PROT_READ | libc::PROT_WRITE),
            0
        );
        (
            std::slice::from_raw_parts_mut(middle.cast::<u64>(), page / 8),
            page as u64,
        )
    };
    let start = words.as_ptr() as u64;
    let likely = [
        0,
        1,
        3,
        8,
        16,
        20,
        !0,
        1 << 63,
        start,
        start - 8,
        start + page,
        start + page - 1,
        4096,
    ];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        words[..8].fill_with(|| random.choice(likely).unwrap());
        let index = random.usize(..16);
        let word = (words[index / 2] >> (index % 2 * 32)) as u32;
        let operation = random.choice([FUTEX_WAIT, FUTEX_WAIT_BITSET]).unwrap();
        let (address, value) = (start as usize + 4 * index, random.choice(VALUES).unwrap());
        if value != word {
            assert_eq!(refusal(address, operation, value), libc::EAGAIN);
        }
        assert_eq!(refusal(address + 1, operation, value), libc::EINVAL);
        for missing in [
            address + page as usize,
            start as usize - 4,
            4 * index,
            usize::MAX - 3,
        ] {
            assert_eq!(refusal(missing, operation, value), libc::EFAULT);
        }
        // SAFETY: a wake writes nothing.
        let woken =
            unsafe { libc::syscall(SYS_futex, address, FUTEX_WAKE | FUTEX_PRIVATE_FLAG, 1) };
        assert_eq!(woken, 0);
    }
}

/// The words before this futex are those of a thread that parking_lot has parked on `key`.
#[test]
fn a_pointer_beside_a_futex_may_lead_to_memory_that_comes_and_goes() {
    #[repr(C, align(64))]
    struct Lookalike {
        key: usize,
        rest: [u64; 3],
        futex: u32,
    }
    let _turn = turn();
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
    // SAFETY: a new mapping, which is never unmapped.
    let key = unsafe { libc::mmap(null_mut(), 1, 0, flags, -1, 0) } as usize;
    let words = std::hint::black_box(Lookalike {
        key,
        rest: [0; 3],
        futex: 0,
    });
    std::thread::scope(|scope| {
        let toggler = scope.spawn(|| {
            for access in [libc::PROT_READ, libc::PROT_NONE].repeat(100_000) {
                // SAFETY: nothing uses the mapping.
                unsafe { libc::mprotect(key as *mut _, 1, access) };
            }
        });
        while !toggler.is_finished() {
            assert_eq!(
                refusal(&raw const words.futex as usize, FUTEX_WAIT, 1),
                libc::EAGAIN
            );
        }
    });
}

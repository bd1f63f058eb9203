//! Arena workloads, written once for bumpalo and for `spanlock::Arena`.

use std::hint::black_box;

use bench_worker::{Checksum, Job, Meter, Report, Value, memory};
use fastrand::Rng;

/// The methods that the two arenas share.
pub trait Arena {
    fn new() -> Self;
    fn alloc<T>(&self, value: T) -> &T;
    fn alloc_str(&self, text: &str) -> &str;
    fn alloc_slice_copy<T: Copy>(&self, values: &[T]) -> &[T];
    fn reset(&mut self);
}

/// Implements [`Arena`] by a type's own methods of the same names.
#[macro_export]
macro_rules! implement_arena {
    ($arena:ty) => {
        impl $crate::workloads::arenas::Arena for $arena {
            #[inline]
            fn new() -> Self {
                <$arena>::new()
            }
            #[inline]
            fn alloc<T>(&self, value: T) -> &T {
                <$arena>::alloc(self, value)
            }
            #[inline]
            fn alloc_str(&self, text: &str) -> &str {
                <$arena>::alloc_str(self, text)
            }
            #[inline]
            fn alloc_slice_copy<T: Copy>(&self, values: &[T]) -> &[T] {
                <$arena>::alloc_slice_copy(self, values)
            }
            #[inline]
            fn reset(&mut self) {
                <$arena>::reset(self)
            }
        }
    };
}

implement_arena!(bumpalo::Bump);

type Tree<'a> = Option<&'a Node<'a>>;

struct Node<'a> {
    left: Tree<'a>,
    right: Tree<'a>,
    values: [u64; 2],
}

/// Builds, walks and drops a tree of 128 MiB, four times.
pub fn tree<A: Arena>(job: &Job) -> Report {
    fn build<A: Arena>(arena: &A, nodes: usize) -> Tree<'_> {
        let below = nodes.checked_sub(1)?;
        Some(arena.alloc(Node {
            left: build(arena, below / 2),
            right: build(arena, below.div_ceil(2)),
            values: [nodes as u64, 1],
        }))
    }
    fn walk(tree: Tree<'_>) -> u64 {
        tree.map_or(0, |node| {
            node.values[0] + node.values[1] + walk(node.left) + walk(node.right)
        })
    }

    let nodes = job.scaled(128 << 20) / size_of::<Node<'_>>();
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    for _ in 0..4 {
        let arena = A::new();
        let root = build(&arena, nodes);
        meter.heap_is_full();
        checksum.add(walk(black_box(root)));
    }
    meter.finish(checksum.value())
}

const REQUESTS: usize = 100_000;

/// A new arena for each request.
pub fn per_request<A: Arena>(job: &Job) -> Report {
    serve_requests(job, |rng| request(&A::new(), rng))
}

/// One arena, reset after each request.
pub fn reset<A: Arena>(job: &Job) -> Report {
    let mut arena = A::new();
    serve_requests(job, |rng| {
        arena.reset();
        request(&arena, rng)
    })
}

fn serve_requests(job: &Job, mut serve: impl FnMut(&mut Rng) -> u64) -> Report {
    let requests = job.scaled(REQUESTS);
    let mut rng = Rng::with_seed(1);
    let meter = Meter::start();
    let checksum = Checksum::from_iter((0..requests).map(|_| serve(&mut rng)));
    meter.finish_operations(checksum.value(), requests)
}

/// Parses 10 to 200 fields into a list, about 1 to 20 KiB, and reads it.
fn request<A: Arena>(arena: &A, rng: &mut Rng) -> u64 {
    struct Field<'a> {
        name: &'a str,
        values: &'a [u32],
        next: Option<&'a Field<'a>>,
    }

    let (name, values) = black_box(("content-security-policy-report-only", &[7_u32; 16]));
    let mut fields = None;
    for _ in 0..rng.usize(10..=200) {
        fields = Some(arena.alloc(Field {
            name: arena.alloc_str(&name[..rng.usize(4..name.len())]),
            values: arena.alloc_slice_copy(&values[..rng.usize(1..values.len())]),
            next: fields,
        }));
    }
    std::iter::successors(black_box(fields), |field| field.next)
        .map(|field| field.name.len() as u64 + u64::from(field.values[0]))
        .sum()
}

/// What 10,000 live arenas holding 100 bytes each add to resident memory.
pub fn small<A: Arena>(job: &Job) -> Report {
    let Some(before) = memory::resident() else {
        return Report::skip("resident memory is read from Linux's /proc");
    };
    let arenas: Vec<A> = (0..job.scaled(10_000)).map(|_| A::new()).collect();
    let contents = arenas.iter().map(|arena| arena.alloc([1_u8; 100]));
    let checksum = contents.map(|bytes| u64::from(black_box(bytes)[99])).sum();
    let added = memory::resident().map(|after| Value::Bytes((after - before).max(0.0)));
    Report::new(checksum).with("added_memory", added)
}

//! syn: a crate's files are parsed and kept, then printed again, as a code generator would.

use bench_worker::{Checksum, Job, Meter, Report, Words};
use quote::ToTokens;

use crate::rust_source;

const FILES: usize = 30;
const PASSES: usize = 3;

pub fn run(job: &Job) -> Report {
    let mut words = Words::new(2_000);
    let sources: Vec<String> = (0..FILES).map(|_| rust_source::file(&mut words)).collect();
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    for _ in 0..job.scaled(PASSES) {
        let files: Vec<syn::File> = sources
            .iter()
            .map(|source| syn::parse_file(source).expect("the input is Rust"))
            .collect();
        meter.heap_is_full();
        for file in &files {
            checksum.add_bytes(file.to_token_stream().to_string().as_bytes());
        }
    }
    meter.finish(checksum.value())
}

/// One large file is parsed again and again, as an editor's plug-in would. Its tokens take big buffers.
pub fn one_large_file(job: &Job) -> Report {
    const PASSES: usize = 6;

    let mut words = Words::new(2_000);
    let source: String = (0..FILES / 2)
        .map(|_| rust_source::file(&mut words))
        .collect();
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    for _ in 0..job.scaled(PASSES) {
        let file = syn::parse_file(&source).expect("the input is Rust");
        meter.heap_is_full();
        checksum.add(file.to_token_stream().into_iter().count() as u64);
    }
    meter.finish(checksum.value())
}

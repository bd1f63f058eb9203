//! Queries on columns, with Arrow's kernels: each step makes new columns of up to some MiB.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::UInt32Type;
use arrow_array::{ArrayRef, RecordBatch, StringArray, UInt32Array};
use arrow_ord::{cmp, sort};
use arrow_select::concat::concat_batches;
use arrow_select::filter::filter_record_batch;
use arrow_select::take::{take, take_record_batch};
use bench_worker::{Checksum, Job, Meter, Report, Words};

use crate::Result;

const BATCH: usize = 8192;
const CUSTOMERS: u32 = 20_000;
const QUERIES: u32 = 40;
const DEAREST: u32 = 10_000;

pub fn run(job: &Job) -> Result<Report> {
    let mut words = Words::new(10_000);
    let names = StringArray::from_iter_values((0..CUSTOMERS).map(|_| words.phrase(3, " ")));
    let order = |_| {
        (
            words.rng.u32(..CUSTOMERS),
            words.rng.u32(..DEAREST),
            words.phrase(6, " "),
        )
    };
    let rows = Vec::from_iter((0..job.scaled(300_000)).map(order));

    let meter = Meter::start();
    let batches = rows.chunks(BATCH).map(load).collect::<Result<Vec<_>>>()?;
    let mut checksum = Checksum::default();
    for query in 0..QUERIES {
        let least = UInt32Array::new_scalar(query * 7919 % DEAREST);
        let filter =
            |batch: &RecordBatch| filter_record_batch(batch, &cmp::gt_eq(&batch["price"], &least)?);
        let kept = batches
            .iter()
            .map(filter)
            .collect::<std::result::Result<Vec<_>, _>>()?;
        let orders = concat_batches(&batches[0].schema(), &kept)?;
        let prices = orders["price"].as_primitive::<UInt32Type>();
        let joined = RecordBatch::try_from_iter([
            ("name", take(&names, &orders["customer"], None)?),
            ("note", orders["note"].clone()),
            (
                "gross",
                Arc::new(prices.unary::<_, UInt32Type>(|net| net * 6 / 5)),
            ),
        ])?;
        let sorted = take_record_batch(
            &joined,
            &sort::sort_to_indices(&joined["gross"], None, None)?,
        )?;
        let gross = sorted["gross"].as_primitive::<UInt32Type>().values();
        checksum.add(
            gross
                .iter()
                .step_by(97)
                .map(|&price| u64::from(price))
                .sum(),
        );
    }
    drop(batches);
    Ok(meter.finish(checksum.value()))
}

fn load(rows: &[(u32, u32, String)]) -> Result<RecordBatch> {
    let columns: [(_, ArrayRef); _] = [
        (
            "customer",
            Arc::new(UInt32Array::from_iter_values(rows.iter().map(|row| row.0))),
        ),
        (
            "price",
            Arc::new(UInt32Array::from_iter_values(rows.iter().map(|row| row.1))),
        ),
        (
            "note",
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row.2))),
        ),
    ];
    Ok(RecordBatch::try_from_iter(columns)?)
}

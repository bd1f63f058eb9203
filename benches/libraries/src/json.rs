//! serde_json: an API response is parsed to `Value`, edited, and written back.

use bench_worker::{Checksum, Job, Meter, Report, Words};
use serde_json::{Value, json};

const ORDERS: usize = 5_000;
const PASSES: usize = 4;

pub fn run(job: &Job) -> Report {
    let document = document();
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    for pass in 0..job.scaled(PASSES) {
        let mut orders: Value = serde_json::from_str(&document).expect("the input is JSON");
        for order in orders.as_array_mut().expect("the input is an array") {
            order["audit"] = json!({ "pass": pass, "by": order["customer"]["name"] });
        }
        let text = orders.to_string();
        meter.heap_is_full();
        checksum.add_bytes(text.as_bytes());
    }
    meter.finish(checksum.value())
}

/// Built an order at a time, so that making it leaves no warm heap behind.
fn document() -> String {
    let mut words = Words::new(5_000);
    let mut text = String::from("[");
    for id in 0..ORDERS {
        text += &order(id, &mut words).to_string();
        text.push(if id + 1 < ORDERS { ',' } else { ']' });
    }
    text
}

fn order(id: usize, words: &mut Words) -> Value {
    let items: Vec<Value> = (0..words.rng.usize(1..7))
        .map(|_| {
            json!({
                "sku": words.phrase(3, "-"),
                "quantity": words.rng.u32(1..20),
                "price": f64::from(words.rng.u32(99..50_000)) / 100.0,
            })
        })
        .collect();
    let tags: Vec<String> = (0..words.rng.usize(0..6))
        .map(|_| words.word().to_owned())
        .collect();
    json!({
        "id": id,
        "paid": words.rng.bool(),
        "coupon": null,
        "customer": {
            "name": words.phrase(3, " "),
            "email": words.phrase(2, ".") + "@example.com",
            "address": { "street": words.phrase(4, " "), "city": words.phrase(2, " ") },
        },
        "items": items,
        "tags": tags,
        "note": words.phrase(40, " "),
    })
}

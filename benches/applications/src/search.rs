//! tantivy builds an index in memory, and searches it.

use bench_worker::{Checksum, Job, Meter, Report, Words};
use tantivy::collector::{Count, TopDocs};
use tantivy::query::QueryParser;
use tantivy::schema::{FAST, STORED, Schema, TEXT};
use tantivy::{Index, IndexWriter, TantivyDocument, doc};

use crate::Result;

const BUDGET_PER_THREAD: usize = 50 << 20;

pub fn run(job: &Job) -> Result<Report> {
    let mut words = Words::new(100_000);
    let document = |_| (words.phrase(8, " "), words.phrase(100, " "));
    let documents = Vec::from_iter((0..job.scaled(60_000)).map(document));
    let queries = Vec::from_iter((0..job.scaled(2_000)).map(|_| words.phrase(4, " AND ")));

    let meter = Meter::start();
    let mut schema = Schema::builder();
    let id = schema.add_u64_field("id", FAST | STORED);
    let title = schema.add_text_field("title", TEXT | STORED);
    let body = schema.add_text_field("body", TEXT);
    let index = Index::create_in_ram(schema.build());
    let mut writer: IndexWriter =
        index.writer_with_num_threads(job.threads, job.threads * BUDGET_PER_THREAD)?;
    for (number, (heading, text)) in (0_u64..).zip(&documents) {
        writer
            .add_document(doc!(id => number, title => heading.as_str(), body => text.as_str()))?;
    }
    writer.commit()?;
    writer.wait_merging_threads()?;

    let (searcher, mut checksum) = (index.reader()?.searcher(), Checksum::default());
    let parser = QueryParser::for_index(&index, vec![title, body]);
    for query in &queries {
        let collectors = (Count, TopDocs::with_limit(10).order_by_score());
        let (count, best) = searcher.search(&parser.parse_query(query)?, &collectors)?;
        for (_, address) in best {
            searcher.doc::<TantivyDocument>(address)?;
        }
        checksum.add(count as u64);
    }
    drop((searcher, index));
    Ok(meter.finish(checksum.value()))
}

//! Writes pprof's format as another tool might, with none of our code.

use std::io::Write;

pub const WAITS: &[&str] = &["contentions", "count", "delay", "nanoseconds"];
pub const HEAP: &[&str] = &[
    "alloc_objects",
    "count",
    "alloc_space",
    "bytes",
    "inuse_objects",
    "count",
    "inuse_space",
    "bytes",
];
pub const MS: i64 = 1_000_000;

#[derive(Default)]
pub struct Pprof {
    fields: Vec<u8>,
    strings: Vec<String>,
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn number(tag: u8, value: u64) -> Vec<u8> {
    [vec![tag << 3], varint(value)].concat()
}

pub fn message(tag: u8, parts: &[Vec<u8>]) -> Vec<u8> {
    let body = parts.concat();
    [vec![tag << 3 | 2], varint(body.len() as u64), body].concat()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    gzip.write_all(bytes).unwrap();
    gzip.finish().unwrap()
}

impl Pprof {
    /// Each type is followed by its unit.
    pub fn new(types: &[&str]) -> Self {
        let mut new = Self::default();
        new.string("");
        for pair in types.chunks(2) {
            let fields = [
                number(1, new.string(pair[0])),
                number(2, new.string(pair[1])),
            ];
            new.fields.extend(message(1, &fields));
        }
        new
    }

    fn string(&mut self, text: &str) -> u64 {
        let known = self.strings.iter().position(|it| it == text);
        known.unwrap_or_else(|| {
            self.strings.push(text.into());
            self.strings.len() - 1
        }) as u64
    }

    /// A function and its one location have its name's index as their ids, and as the line.
    fn location(&mut self, name: &str) -> u64 {
        let (file, known) = (self.string("src/app.rs"), self.strings.len() as u64);
        let id = self.string(name);
        if id == known {
            self.fields
                .extend(message(5, &[number(1, id), number(2, id), number(4, file)]));
            self.fields.extend(message(
                4,
                &[number(1, id), message(4, &[number(1, id), number(2, id)])],
            ));
        }
        id
    }

    /// `stack` is leaf first, with `;` between its functions.
    pub fn sample(mut self, lock: &str, stack: &str, values: &[i64]) -> Self {
        let mut fields =
            Vec::from_iter(stack.split(';').map(|name| number(1, self.location(name))));
        fields.extend(values.iter().map(|&value| number(2, value as u64)));
        if !lock.is_empty() {
            fields.push(message(
                3,
                &[number(1, self.string("lock")), number(2, self.string(lock))],
            ));
        }
        self.fields.extend(message(2, &fields));
        self
    }

    pub fn dropping(mut self, pattern: &str) -> Self {
        let field = number(7, self.string(pattern));
        self.fields.extend(field);
        self
    }

    pub fn bytes(&self) -> Vec<u8> {
        let strings = self
            .strings
            .iter()
            .map(|it| message(6, &[it.clone().into()]));
        self.fields
            .iter()
            .copied()
            .chain(strings.flatten())
            .collect()
    }

    pub fn gzipped(&self) -> Vec<u8> {
        gzip(&self.bytes())
    }
}

pub fn waits() -> Pprof {
    Pprof::new(WAITS)
        .sample("prices", "app::sort;app::serve;app::main", &[3, 600 * MS])
        .sample("prices", "app::read;app::main", &[1, 100 * MS])
        .sample("log", "app::print;app::serve;app::main", &[2, 300 * MS])
}

pub fn heap() -> Pprof {
    Pprof::new(HEAP)
        .sample("", "app::leak;app::main", &[4, 4 << 20, 4, 4 << 20])
        .sample("", "app::churn;app::main", &[90, 90 << 20, 0, 0])
}

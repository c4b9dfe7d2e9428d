//! Any text is an SBE schema or a refusal. Any payload is valid JSON and a valid row, or is kept with its reason.
//!
//! The input is a schema, a NUL, and payloads with `DIVIDER` between them. With no schema, the tests' own is used.

#![no_main]

use aconn_tables::{Decoder, Origin, Schema, TableId};
use std::sync::{Arc, LazyLock};

const DIVIDER: u8 = 0xA5;

static TICKS: LazyLock<Arc<Schema>> =
    LazyLock::new(|| Arc::new(Schema::parse(include_bytes!("../../python/tests/ticks.xml")).unwrap()));

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(2, |&byte| byte == 0);
    let schema = match parts.next().filter(|xml| !xml.is_empty()).map(Schema::parse) {
        None => TICKS.clone(),
        Some(Ok(schema)) => Arc::new(schema),
        Some(Err(_)) => return,
    };
    let (mut decoder, mut decoded, mut refused) = (Decoder::new(Some(schema.clone()), None), 0, 0);
    for payload in parts.next().unwrap_or_default().split(|&byte| byte == DIVIDER).take(16) {
        decoder.push(Origin::default(), payload);
        let Ok(message) = schema.decode(payload) else {
            refused += 1;
            continue;
        };
        let mut json = Vec::new();
        message.write_json(&mut json);
        serde_json::from_slice::<serde::de::IgnoredAny>(&json).unwrap();
        decoded += 1;
    }
    for (table, batch) in decoder.take_all_batches() {
        assert_eq!(batch.schema(), decoder.columns(table));
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        *if table == TableId::Payloads { &mut refused } else { &mut decoded } -= batch.num_rows();
    }
    assert_eq!((decoded, refused), (0, 0));
});

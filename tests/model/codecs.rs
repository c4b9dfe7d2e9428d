//! The generated codecs against Aeron's own, which the simulator cannot check since it shares them with the library.

use aconn_protocol::sbe::{Header, archive, cluster};
use support::java_of;

/// A message as Aeron's encoder wrote it.
struct Sample {
    header: Header,
    bytes: Vec<u8>,
    /// The name and the value of each field, as Aeron's decoder shows them.
    fields: Vec<(String, String)>,
}

/// Of each message that has a generated codec, and that this release of Aeron knows.
fn samples(aeron_version: &str) -> Vec<Sample> {
    let output = java_of(aeron_version).arg(support::root().join("tests/model/Samples.java")).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let parse = |line: &str| {
        let ((hex, _), (_, fields)) = (line.split_once(' ').unwrap(), line.split_once("):").unwrap());
        let bytes =
            Vec::from_iter((0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()));
        let fields = fields.split('|').filter_map(|field| field.split_once('='));
        let fields = fields.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Sample { header: Header::decode(&bytes).unwrap(), bytes, fields }
    };
    let has_codec = |sample: &Sample| match sample.header.schema_id {
        archive::SCHEMA_ID => archive::TEMPLATE_IDS.contains(&sample.header.template_id),
        _ => cluster::TEMPLATE_IDS.contains(&sample.header.template_id),
    };
    String::from_utf8(output.stdout).unwrap().lines().map(parse).filter(has_codec).collect()
}

/// What the generated codec reads in `bytes`, and what it writes for that.
fn decode(schema_id: u16, bytes: &[u8]) -> Option<(String, Vec<u8>)> {
    match schema_id {
        archive::SCHEMA_ID => archive::Message::decode(bytes).map(|it| (format!("{it:?}"), it.encode())),
        _ => cluster::Message::decode(bytes).map(|it| (format!("{it:?}"), it.encode())),
    }
}

/// Leaves out the differences between how Java and Rust show names and values.
fn plain(text: &str) -> String {
    text.replace("Some(", "").replace(" }", ",").replace(['_', ')', '"', '\''], "").to_lowercase()
}

fn check(sample: &Sample) {
    let Sample { header, bytes, fields } = sample;
    let (shown, written) = decode(header.schema_id, bytes).unwrap_or_else(|| panic!("{header:?} was not decoded"));
    assert!(!fields.is_empty());
    for (name, value) in fields {
        let raw_length = value.strip_suffix(" bytes of raw data").map(|length| length.parse().unwrap());
        let value = raw_length.map_or(value.clone(), |length| format!("{:?}", vec![b'a'; length]));
        assert!(plain(&shown).contains(&plain(&format!(" {name}: {value},"))), "{name} is {value}, but read {shown}");
    }

    // Our version may have more fields, which follow theirs.
    let ours = Header::decode(&written).unwrap();
    assert_eq!((ours.schema_id, ours.template_id), (header.schema_id, header.template_id));
    let block_end = Header::LENGTH + usize::from(header.block_length);
    assert!(written[Header::LENGTH..].starts_with(&bytes[Header::LENGTH..block_end]), "{shown}");
    assert!(ours.after_block(&written).unwrap().starts_with(&bytes[block_end..]), "{shown}");

    // A later version would have a longer block.
    let mut later = [&bytes[..block_end], &[0xEE; 200], &bytes[block_end..]].concat();
    later[..2].copy_from_slice(&(header.block_length + 200).to_le_bytes());
    assert_eq!(decode(header.schema_id, &later).unwrap().0, shown);

    for length in 0..bytes.len() {
        assert_eq!(decode(header.schema_id, &bytes[..length]), None, "{length} bytes of {shown}");
        let mut damaged = bytes.clone();
        damaged[length] ^= 0xFF;
        // Whatever it reads, it must not panic.
        decode(header.schema_id, &damaged);
    }
}

#[test]
fn each_codec_agrees_with_aerons() {
    let samples = samples("1.49.3");
    assert!(samples.len() > 30, "only {} messages were compared", samples.len());
    samples.iter().for_each(check);
}

#[test]
fn each_codec_agrees_with_that_of_the_oldest_aeron() {
    let samples = samples("1.42.0");
    assert!(samples.len() > 25, "only {} messages were compared", samples.len());
    samples.iter().for_each(check);
}

//! What sbe-tool has no opinion on: messages that are wrong, and how values appear.

use crate::fixture::*;
use aconn_tables::{Schema, TableId};
use std::sync::Arc;
use support::assert_mentions;

const TYPES: &str = r#"
    <enum name="Side" encodingType="uint8"><validValue name="BUY">1</validValue></enum>
    <type name="Symbol" primitiveType="char" length="2"/>"#;
const MEMBERS: &str = r#"
    <field name="side" id="1" type="Side"/>
    <field name="symbol" id="2" type="Symbol"/>
    <field name="size" id="3" type="uint8" sinceVersion="1"/>
    <group name="legs" id="4"><field name="side" id="5" type="Side"/></group>
    <data name="note" id="6" type="text"/>"#;
const BLOCK: &[u8] = b"\x01AB\x09";
const REST: &[u8] = b"\x01\0\x01\0\x01\x02hi";
const DECODED: &str = r#"{"side":"BUY","symbol":"AB","size":9,"legs":[{"side":"BUY"}],"note":"hi"}"#;

/// As JSON and in Arrow alike.
fn assert_decodes(schema: &Arc<Schema>, payload: Vec<u8>, expected: &str) {
    assert_eq!(json(schema, &payload).as_deref(), Ok(expected));
    assert_eq!(rows(schema, &[payload]), [expected]);
}

#[test]
fn a_wrong_message_is_reported_with_its_cause_and_leaves_no_half_row() {
    let (schema, good) = (schema(TYPES, MEMBERS), message(1, BLOCK, REST));
    let changed = |index: usize, byte| [&good[..index], &[byte], &good[index + 1..]].concat();
    let mut cases = vec![
        (vec![], "0 bytes, and a header takes 8"),
        (changed(2, 2), "no template with the id 2"),
        (changed(4, 8), "its schemaId is 8, and the schema's is 7"),
        (message(1, &BLOCK[..3], REST), "M: its block of 3 bytes is too short for size, which version 1 has"),
        (changed(8, 2), "M: side: 2 is not a value of its enum"),
        (changed(9, 0xE9), "M: symbol: it is not text in US-ASCII"),
        (changed(14, 200), "M: legs: 200 entries of 1 bytes do not fit"),
        (changed(16, 5), "M: legs: side: 5 is not a value"),
        (changed(17, 3), "M: note: it needs 3 bytes, and 2 are left"),
        (changed(18, 0xFF), "M: note: it is not text in UTF-8"),
        (good.repeat(2), "M: 20 more bytes follow its end"),
    ];
    cases.extend((1..good.len()).map(|length| (good[..length].to_vec(), "bytes")));
    for (payload, cause) in cases {
        assert_mentions(&json(&schema, &payload).unwrap_err(), &[cause]);
        let rows = rows(&schema, &[good.clone(), payload, good.clone()]);
        assert_eq!([&rows[0], &rows[2]], [DECODED; 2]);
        assert_mentions(&rows[1], &[cause, r#""payload":"#]);
    }
}

#[test]
fn padding_is_no_error() {
    let schema = schema(TYPES, MEMBERS);
    assert_decodes(&schema, message(1, BLOCK, &[REST, &[0; 12]].concat()), DECODED);
    assert_decodes(&schema, message(1, b"\x01\0\xFF\x09\xEE", REST), &DECODED.replace("AB", ""));
}

#[test]
fn versions_mix_in_one_batch() {
    let payloads = [
        message(0, &BLOCK[..3], REST),
        message(1, BLOCK, REST),
        message(2, b"\x07AB\x09new", &[REST, b"\x03new"].concat()),
        message(2, b"\xFFAB\x09", REST),
    ];
    let side = |side| DECODED.replacen(r#""BUY""#, side, 1);
    let expected = [DECODED.replace('9', "null"), DECODED.to_owned(), side(r#""7""#), side("null")];
    assert_eq!(rows(&schema(TYPES, MEMBERS), &payloads), expected);
}

#[test]
fn a_newer_message_whose_header_counts_a_group_that_the_schema_lacks_is_reported() {
    let counted = r#"<composite name="counted"><type name="blockLength" primitiveType="uint8"/>
        <type name="numInGroup" primitiveType="uint8"/><type name="numGroups" primitiveType="uint8"/>
        <type name="numVarDataFields" primitiveType="uint8"/></composite>"#;
    let schema = schema(
        counted,
        r#"<group name="g" id="1" dimensionType="counted"><field name="a" id="2" type="int8"/></group>"#,
    );
    assert_decodes(&schema, message(2, &[], &[1, 2, 0, 0, 5, 6]), r#"{"g":[{"a":5},{"a":6}]}"#);
    assert_mentions(
        &json(&schema, &message(2, &[], &[1, 2, 1, 0, 5, 0, 0, 0, 0, 6])).unwrap_err(),
        &["g: it has a group"],
    );
    assert_mentions(
        &json(&schema, &message(2, &[], &[1, 2, 0, 1, 5, 0, 6, 0])).unwrap_err(),
        &["g: it has variable data"],
    );
}

#[test]
fn a_few_bytes_cannot_claim_billions_of_entries() {
    let schema = schema("", r#"<group name="outer" id="1"><group name="inner" id="2"/></group>"#);
    let claim = |count: u8| message(1, &[], &[vec![0, 0, count, 0], [0, 0, 0xFF, 0xFF].repeat(count.into())].concat());
    assert!(json(&schema, &claim(1)).is_ok());
    assert_mentions(&json(&schema, &claim(255)).unwrap_err(), &["outer: inner: 65535 entries would take over"]);
}

#[test]
fn the_members_of_a_null_composite_are_not_judged() {
    let pair = r#"<composite name="Pair"><type name="a" primitiveType="uint8"/><ref name="b" type="Side"/>
        <ref name="c" type="Symbol"/></composite>"#;
    let schema = schema(&[TYPES, pair].concat(), r#"<field name="pair" id="1" type="Pair" presence="optional"/>"#);
    assert_decodes(&schema, message(1, &[0xFF, 9, 0xFF, 0xFF], &[]), r#"{"pair":null}"#);
    assert_mentions(&json(&schema, &message(1, &[0, 9, 0, 0], &[])).unwrap_err(), &["pair: b: 9 is not"]);
}

#[test]
fn rarer_forms_of_the_standard_decode() {
    let types = r#"
        <type name="CharOrNull" primitiveType="char" presence="optional" nullValue="0"/>
        <enum name="Kind" encodingType="CharOrNull"><validValue name="Bid">0</validValue></enum>
        <type name="Wide" primitiveType="uint64"/>
        <enum name="Big" encodingType="Wide"><validValue name="Far">18446744073709551614</validValue></enum>
        <enum name="Unit" encodingType="uint8"><validValue name="nanosecond">9</validValue></enum>
        <composite name="Time">
          <type name="time" primitiveType="uint8"/>
          <type name="unit" primitiveType="uint8" presence="constant" valueRef="Unit.nanosecond"/>
          <type name="zone" primitiveType="int8" sinceVersion="1"/>
        </composite>
        <type name="Odd" primitiveType="char" length="3" characterEncoding="EBCDIC"/>
        <type name="Venue" primitiveType="char" length="8" presence="constant">
          XNYS
        </type>"#;
    let fields =
        ["Kind", "Big", "Odd", "Venue", "Time"].map(|it| format!(r#"<field name="{it}" id="1" type="{it}"/>"#));
    let (schema, far) = (schema(types, &fields.concat()), (u64::MAX - 1).to_le_bytes());
    let expected = r#"{"Kind":"Bid","Big":"Far","Odd":"AQID","Venue":"XNYS","Time":{"time":4,"unit":9,"zone":-1}}"#;
    assert_decodes(&schema, message(1, &[b"0", &far[..], &[1, 2, 3, 4, 0xFF]].concat(), &[]), expected);
    let older = expected.replace("-1", "null").replace(r#""Bid""#, "null");
    assert_decodes(&schema, message(0, &[b"\0", &far[..], &[1, 2, 3, 4]].concat(), &[]), &older);
}

#[test]
fn a_header_may_leave_a_constant_off_the_wire() {
    let text = xml("", r#"<field name="a" id="1" type="int8"/>"#).replace(
        r#""schemaId" primitiveType="uint16"/>"#,
        r#""schemaId" primitiveType="uint16" presence="constant">7</type>"#,
    );
    assert_decodes(&Arc::new(Schema::parse(text.as_bytes()).unwrap()), vec![1, 0, 1, 0, 1, 0, 5], r#"{"a":5}"#);
}

#[test]
fn a_field_keeps_its_name_and_the_column_of_the_origin_gives_way() {
    let fields = ["position", "Value", "_value"].map(|name| format!(r#"<field name="{name}" id="1" type="int8"/>"#));
    let batches = batches(&schema("", &fields.concat()), &[message(1, &[1, 2, 3], &[])]);
    let names: Vec<_> = batches[0].1.schema_ref().fields().iter().map(|field| field.name()).collect();
    assert_eq!(names, ["_position", "session", "__value", "position", "Value", "_value"]);
}

#[test]
fn many_messages_make_many_batches_with_every_row_in_order() {
    let schema = schema(TYPES, MEMBERS);
    let payloads: Vec<_> = (0..60_000).map(|number| message(1, &[1, b'A', b'B', number as u8], REST)).collect();
    let batches = batches(&schema, &payloads);
    assert!(batches.len() > 2 && batches.iter().all(|(table, _)| *table == TableId::Template(0)));
    let expected = (0..60_000).map(|number| DECODED.replace('9', &(number as u8).to_string()));
    assert!(rows(&schema, &payloads).into_iter().eq(expected));
}

//! Small schemas, and Arrow's rows as text.

use aconn_tables::{Decoder, Origin, RecordBatch, Schema, TableId};
use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_array::types::*;
use arrow_schema::DataType;
use base64::Engine;
use serde_json::Value;
use std::sync::Arc;

pub const HEADERS: &str = r#"
    <composite name="messageHeader">
      <type name="blockLength" primitiveType="uint16"/>
      <type name="templateId" primitiveType="uint16"/>
      <type name="schemaId" primitiveType="uint16"/>
      <type name="version" primitiveType="uint16"/>
    </composite>
    <composite name="groupSizeEncoding">
      <type name="blockLength" primitiveType="uint16"/>
      <type name="numInGroup" primitiveType="uint16"/>
    </composite>
    <composite name="text">
      <type name="length" primitiveType="uint8"/>
      <type name="varData" primitiveType="uint8" length="0" characterEncoding="UTF-8"/>
    </composite>"#;

/// Schema 7 in version 1, whose one template, M, has the id 1.
pub fn xml(types: &str, members: &str) -> String {
    format!(
        r#"<sbe:messageSchema xmlns:sbe="http://fixprotocol.io/2016/sbe" xmlns:xi="http://www.w3.org/2001/XInclude"
                   id="7" version="1">
  <types>{HEADERS}{types}</types>
  <sbe:message name="M" id="1">{members}</sbe:message>
</sbe:messageSchema>"#
    )
}

pub fn schema(types: &str, members: &str) -> Arc<Schema> {
    Arc::new(Schema::parse(xml(types, members).as_bytes()).unwrap())
}

/// A message of template M.
pub fn message(version: u8, block: &[u8], rest: &[u8]) -> Vec<u8> {
    [&[block.len() as u8, 0, 1, 0, 7, 0, version, 0], block, rest].concat()
}

/// Its fields, or why it does not decode.
pub fn json(schema: &Schema, payload: &[u8]) -> Result<String, String> {
    let mut text = Vec::new();
    schema.decode(payload).map_err(|reason| reason.to_string())?.write_json(&mut text);
    Ok(String::from_utf8(text).unwrap())
}

/// Each payload's position is its index.
pub fn batches(schema: &Arc<Schema>, payloads: &[Vec<u8>]) -> Vec<(TableId, RecordBatch)> {
    let mut decoder = Decoder::new(Some(schema.clone()), None);
    for (position, payload) in (0..).zip(payloads) {
        decoder.push(Origin { position, session: -3, value: -position }, payload);
    }
    let batches = decoder.take_all_batches();
    for (table, batch) in &batches {
        assert_eq!(batch.schema(), decoder.columns(*table));
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    batches
}

/// The row of each payload, in whichever table it is, as JSON without its origin.
pub fn rows(schema: &Arc<Schema>, payloads: &[Vec<u8>]) -> Vec<String> {
    let mut rows = Vec::new();
    for (_, batch) in batches(schema, payloads) {
        for row in 0..batch.num_rows() {
            let [position, session, value] = [0, 1, 2].map(|it| cell(batch.column(it), row).parse::<i64>().unwrap());
            assert_eq!((session, value), (-3, -position));
            let columns = batch.schema_ref().fields().iter().zip(batch.columns()).skip(3);
            rows.push((position, object(columns.map(|(field, column)| (field.name(), cell(column, row))))));
        }
    }
    rows.sort();
    assert!(rows.iter().map(|&(position, _)| position).eq(0..payloads.len() as i64));
    rows.into_iter().map(|(_, row)| row).collect()
}

fn object<'a>(members: impl Iterator<Item = (&'a String, String)>) -> String {
    format!("{{{}}}", members.map(|(name, value)| format!("{name:?}:{value}")).collect::<Vec<_>>().join(","))
}

fn float(value: f64) -> String {
    if value.is_finite() { format!("{value:?}") } else { format!("\"{value}\"").replace("inf", "Infinity") }
}

fn cell(column: &dyn Array, row: usize) -> String {
    match column.data_type() {
        _ if column.is_null(row) => "null".to_owned(),
        DataType::Null => "null".to_owned(),
        DataType::Boolean => column.as_boolean().value(row).to_string(),
        DataType::Int8 => column.as_primitive::<Int8Type>().value(row).to_string(),
        DataType::Int16 => column.as_primitive::<Int16Type>().value(row).to_string(),
        DataType::Int32 => column.as_primitive::<Int32Type>().value(row).to_string(),
        DataType::Int64 => column.as_primitive::<Int64Type>().value(row).to_string(),
        DataType::UInt8 => column.as_primitive::<UInt8Type>().value(row).to_string(),
        DataType::UInt16 => column.as_primitive::<UInt16Type>().value(row).to_string(),
        DataType::UInt32 => column.as_primitive::<UInt32Type>().value(row).to_string(),
        DataType::UInt64 => column.as_primitive::<UInt64Type>().value(row).to_string(),
        DataType::Float32 => float(column.as_primitive::<Float32Type>().value(row).into()),
        DataType::Float64 => float(column.as_primitive::<Float64Type>().value(row)),
        &DataType::Decimal128(precision, _) => {
            let decimals = column.as_primitive::<Decimal128Type>();
            decimals.validate_decimal_precision(precision).unwrap();
            decimals.value_as_string(row)
        }
        DataType::LargeUtf8 => Value::from(column.as_string::<i64>().value(row)).to_string(),
        DataType::LargeBinary => {
            format!("{:?}", base64::engine::general_purpose::STANDARD.encode(column.as_binary::<i64>().value(row)))
        }
        DataType::Dictionary(..) => {
            let names = column.as_dictionary::<Int32Type>();
            format!("{:?}", names.values().as_string::<i32>().value(names.key(row).unwrap()))
        }
        DataType::LargeList(_) => {
            let items = column.as_list::<i64>().value(row);
            format!("[{}]", (0..items.len()).map(|index| cell(&items, index)).collect::<Vec<_>>().join(","))
        }
        DataType::Struct(fields) => {
            object(fields.iter().zip(column.as_struct().columns()).map(|(field, it)| (field.name(), cell(it, row))))
        }
        other => panic!("no column is of the type {other}"),
    }
}

//! A message's fields as a JSON object.

use crate::charset::Charset;
use crate::layout::{Body, Composite, Data, Field, Group, Kind, Version};
use crate::message::Message;
use crate::number::{Number, Primitive};
use crate::walk::{Result, Visitor};
use base64::Engine;
use serde::Serialize;
use std::io::Write;

/// A decimal that would need more zeros than this is written with an exponent.
const MAX_ZEROS: usize = 40;

impl Message<'_> {
    /// Appends one object, with no line break in it.
    pub fn write_json(&self, out: &mut Vec<u8>) {
        self.visit(&mut Writer { out, version: self.version });
        out.pop();
    }
}

/// It ends every value with a comma, and takes the last one back as it closes an object or an array.
struct Writer<'a> {
    out: &'a mut Vec<u8>,
    version: Version,
}

impl Writer<'_> {
    fn token(&mut self, value: impl Serialize, end: u8) {
        serde_json::to_writer(&mut *self.out, &value).expect("a vector takes any bytes");
        self.out.push(end);
    }

    fn key(&mut self, name: &str) {
        self.token(name, b':');
    }

    fn value(&mut self, value: impl Serialize) {
        self.token(value, b',');
    }

    fn close(&mut self, bracket: u8) {
        self.out.pop_if(|last| *last == b',');
        self.out.extend([bracket, b',']);
    }

    fn number(&mut self, number: &Number, bytes: &[u8]) {
        let bits = number.read(bytes);
        match number.primitive {
            _ if number.is_null(bits) => self.value(()),
            Primitive::Float => self.float(f32::from_bits(bits as u32)),
            Primitive::Double => self.float(f64::from_bits(bits)),
            primitive => self.value(primitive.integer(bits)),
        }
    }

    /// JSON has no numbers that are not finite.
    fn float(&mut self, value: impl Serialize + Into<f64> + Copy) {
        match value.into() {
            f64::INFINITY => self.value("Infinity"),
            f64::NEG_INFINITY => self.value("-Infinity"),
            wide if wide.is_nan() => self.value("NaN"),
            _ => self.value(value),
        }
    }

    fn text_or_bytes(&mut self, charset: Option<Charset>, bytes: &[u8]) {
        match charset {
            Some(charset) => self.value(charset.decode(bytes)),
            None => self.value(base64::engine::general_purpose::STANDARD.encode(bytes)),
        }
    }

    /// Writes every digit, which a float would not.
    fn decimal(&mut self, mantissa: i128, exponent: i128) {
        let (sign, digits) = (if mantissa < 0 { "-" } else { "" }, mantissa.unsigned_abs().to_string());
        let zeros = exponent.unsigned_abs() as usize;
        _ = if zeros > MAX_ZEROS {
            write!(self.out, "{mantissa}e{exponent},")
        } else if exponent >= 0 {
            write!(self.out, "{mantissa}{:0<1$},", "", if mantissa == 0 { 0 } else { zeros })
        } else {
            let padded = format!("{digits:0>0$}", zeros + 1);
            let (whole, fraction) = padded.split_at(padded.len() - zeros);
            write!(self.out, "{sign}{whole}.{fraction},")
        };
    }

    fn composite(&mut self, Composite { members, decimal, .. }: &Composite, block: &[u8]) {
        let integer = |index: usize| match &members[index].kind {
            Kind::Number(number) => number.primitive.integer(number.read(members[index].bytes(block))),
            _ => unreachable!("the members of a decimal are integers"),
        };
        if let Some(decimal) = decimal {
            return self.decimal(integer(decimal.mantissa), integer(decimal.exponent));
        }
        self.out.push(b'{');
        members.iter().for_each(|member| self.field(member, block));
        self.close(b'}');
    }

    fn field(&mut self, field: &Field, block: &[u8]) {
        self.key(&field.name);
        match &field.kind {
            _ if field.is_null(block, self.version) => self.value(()),
            Kind::Number(number) => self.number(number, field.bytes(block)),
            Kind::Array(number) => {
                self.out.push(b'[');
                field.bytes(block).chunks_exact(number.primitive.size()).for_each(|item| self.number(number, item));
                self.close(b']');
            }
            Kind::Text(_, charset) => self.text_or_bytes(Some(*charset), charset.unpadded(field.bytes(block))),
            Kind::Bytes => self.text_or_bytes(None, field.bytes(block)),
            Kind::Enum(values) => {
                let bits = values.number.read(field.bytes(block));
                match values.index_of(bits) {
                    Some(index) => self.value(values.names.value(index as usize)),
                    None => self.value(values.number.primitive.integer(bits).to_string()),
                }
            }
            Kind::Set(number, choices) => {
                let bits = number.read(field.bytes(block));
                self.out.push(b'{');
                for choice in choices.iter() {
                    self.key(&choice.name);
                    self.value(bits >> choice.bit & 1 == 1);
                }
                self.close(b'}');
            }
            Kind::Composite(composite) => self.composite(composite, block),
        }
    }
}

impl Visitor for Writer<'_> {
    fn begin_body(&mut self, body: &Body, block: &[u8]) -> Result {
        self.out.push(b'{');
        body.fields.iter().for_each(|field| self.field(field, block));
        Ok(())
    }

    fn end_body(&mut self) {
        self.close(b'}');
    }

    fn begin_group(&mut self, group: &Group, count: Option<usize>) {
        self.key(&group.name);
        if count.is_some() { self.out.push(b'[') } else { self.value(()) }
    }

    fn end_group(&mut self, count: Option<usize>) {
        if count.is_some() {
            self.close(b']');
        }
    }

    fn data(&mut self, data: &Data, bytes: Option<&[u8]>) -> Result {
        self.key(&data.name);
        match bytes {
            Some(bytes) => self.text_or_bytes(data.charset, bytes),
            None => self.value(()),
        }
        Ok(())
    }
}

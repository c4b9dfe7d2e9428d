//! The words by which a scenario names messages.

use std::fmt;

#[derive(Clone, Debug, PartialEq)]
pub struct Message {
    /// As the protocol writes it.
    pub payload: String,
    pub value: Option<i64>,
}

impl fmt::Display for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.payload)?;
        self.value.map_or(Ok(()), |value| write!(formatter, ":{value}"))
    }
}

/// Reads `PAYLOAD[*LENGTH][:VALUE]`, as README.md describes it.
pub fn parse(word: &str) -> Vec<Message> {
    let (word, value) = word.split_once(':').map_or((word, None), |(word, value)| (word, Some(value)));
    let (word, length) = word.split_once('*').map_or((word, 0), |(word, length)| (word, length.parse().unwrap()));
    let texts = match word.split_once("..") {
        Some((first, last)) => (first.parse::<i64>().unwrap()..=last.parse().unwrap()).map(|n| n.to_string()).collect(),
        None => vec![word.to_owned()],
    };
    let message = |text: String| Message {
        value: value.map(|value| if value == "n" { &text } else { value }.parse().unwrap()),
        payload: match text.strip_prefix("0x") {
            Some(hexadecimal) => hexadecimal.to_owned(),
            None if text == "empty" => "-".to_owned(),
            None => padded(&text, length),
        },
    };
    texts.into_iter().map(message).collect()
}

/// The padding is letters whose period divides no frame's length, so that a fragment in the wrong place shows.
fn padded(text: &str, length: usize) -> String {
    let letters = (b'a'..=b'w').cycle().take(length.saturating_sub(text.len()));
    let digit = |nibble: u8| char::from_digit(nibble.into(), 16).unwrap();
    text.bytes().chain(letters).flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}

/// The start of a payload, as text.
pub fn show(payload: &str) -> String {
    let byte = |at| u8::from_str_radix(payload.get(at..at + 2)?, 16).ok();
    let bytes = Vec::from_iter((0..40).step_by(2).map_while(byte));
    format!("\"{}\" of {} bytes", bytes.escape_ascii(), payload.len() / 2)
}

//! Ages and sizes, as people type them.

use jiff::{Span, SpanRelativeTo};
use std::time::Duration;

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text.trim().to_lowercase().parse::<Span>().ok();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    length
        .and_then(|length| length.try_into().ok())
        .ok_or("expected a number with its unit, such as 90s, 15m, 36h, 7d or 2w")
}

pub fn size(text: &str) -> Result<i64, &'static str> {
    let text = text.trim().to_lowercase().replace('_', "");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let unit = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|&name| name == unit);
    let number = number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0);
    let bytes = number.zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes.map(|bytes| bytes as i64).ok_or("expected a number of bytes, or one with K, M, G or T, such as 1.5G")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_are_read_as_typed_and_a_doubtful_one_is_refused() {
        assert_eq!(["7d", "1 week", "168H"].map(duration), [Ok(Duration::from_secs(7 * 86_400)); 3]);
        assert_eq!(["1.5G", "1536 MiB", "1536mb", "1_610_612_736"].map(size), [Ok(3 << 29); 4]);
        assert!(["7", "-1d", "1 month", ""].map(duration).iter().all(Result::is_err));
        assert!(["G", "-1", "1,5G", "1e9", ""].map(size).iter().all(Result::is_err));
    }
}

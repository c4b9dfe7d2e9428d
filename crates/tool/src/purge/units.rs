//! Ages and sizes, as people type them. A wrong guess would remove data, so what can be read in two ways is refused.

use crate::settings::digits::check_separators;
use jiff::{Span, SpanRelativeTo};
use std::time::Duration;

const AGES: &str = "expected a number with its unit, such as 90s, 15min, 36h, 7d or 2w";
const SIZES: &str = "expected a number with K, M, G or T, which are powers of 1024, or with B for bytes, such as 1.5G";

/// Each number in `text`, and the letters that follow it.
fn terms(text: &str) -> Vec<(&str, &str)> {
    let (mut terms, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(|letter: char| letter.is_ascii_digit()) {
        let (number, after) = split_while(&rest[start..], |letter| letter.is_ascii_digit() || ".,".contains(letter));
        let unit;
        (unit, rest) = split_while(after.trim_start(), char::is_alphabetic);
        terms.push((number, unit));
    }
    terms
}

fn split_while(text: &str, is_taken: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|letter| !is_taken(letter)).unwrap_or(text.len()))
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    // Months never come after hours, nor after the T of ISO 8601.
    let mut is_past_months = text.to_lowercase().starts_with("pt");
    for (number, unit) in terms(text) {
        check_separators(number)?;
        let in_days = |days: f64| number.parse().map_or(days, |count: f64| count * days);
        match &*unit.to_lowercase() {
            "m" | "ms" if !is_past_months && unit != "ms" => {
                return Err(format!(
                    "{number}{unit} can mean minutes or months: write {number}min, or months in days, such as {}d",
                    in_days(30.0)
                ));
            }
            "mo" | "mos" | "month" | "months" => {
                return Err(format!("months differ in length: write it in days, such as {}d", in_days(30.0)));
            }
            "y" | "yr" | "yrs" | "year" | "years" => {
                return Err(format!("years differ in length: write it in days, such as {}d", in_days(365.0)));
            }
            unit => is_past_months |= unit.starts_with('h') || unit == "dt",
        }
    }
    let span = text.to_lowercase().parse::<Span>().ok();
    let length = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()).ok());
    length.and_then(|length| length.try_into().ok()).ok_or(AGES.to_owned())
}

pub fn size(text: &str) -> Result<i64, String> {
    let text = text.trim().replace('_', "");
    let (number, unit) = split_while(&text, |letter| !letter.is_alphabetic());
    let number = number.trim();
    check_separators(number)?;
    let count = number.parse::<f64>().ok().filter(|count| *count >= 0.0).ok_or(SIZES)?;
    let (prefix, suffix) = split_while(unit, |letter| !"iIbB".contains(letter));
    let prefix = prefix.to_uppercase();
    let power = ["", "K", "M", "G", "T"].iter().position(|&name| name == prefix).ok_or(SIZES)?;
    let plain = if power == 0 { format!("{number}B") } else { format!("{number}{prefix} or {number}{prefix}iB") };
    match (power, suffix) {
        (0, "") if count > 0.0 => {
            Err(format!("it has no unit: write {plain} for bytes, or {number}M, {number}G and so on"))
        }
        (0, "" | "B") | (1.., "" | "i" | "iB" | "IB") => Ok((count * 1024f64.powi(power as i32)) as i64),
        (_, "b" | "ib" | "bit" | "bits") => Err(format!("{unit} can mean bits or bytes: for bytes, write {plain}")),
        (1.., "B") => Err(format!("{unit} can be a power of 1000 or of 1024: for 1024, write {plain}")),
        _ => Err(SIZES.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ages_are_read_as_typed_and_a_doubtful_one_is_refused() {
        for text in ["7d", "1 week", "168H", "10080min", "167h60m", "P7D", "PT10080M", "P6DT1440M", "604800000ms"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(7 * 86_400)), "{text}");
        }
        for text in ["6M", "6m", "6 m", "6Ms", "1.5M", "6M2d", "6m30s", "P6M", "1w 6m"] {
            assert!(duration(text).unwrap_err().contains("minutes or months"), "{text}");
        }
        for text in ["7", "-1d", "7d ago", "1 month", "6mo", "1y", "1Y6M", "1,000s", "1.000h", "12:30", ""] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn sizes_are_read_as_typed_and_a_doubtful_one_is_refused() {
        for text in ["1.5G", "1.5g", "1536M", "1536 MiB", "1536Mi", "1_610_612_736B"] {
            assert_eq!(size(text), Ok(3 << 29), "{text}");
        }
        assert_eq!(["0", "0.125K"].map(size), [Ok(0), Ok(128)]);
        for text in ["500", "1Mb", "1mb", "1MB", "1Gib", "1Gbit", "8b", "1.500G", "1,5G", "G", "-1", "1e9", "1iB", ""] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}

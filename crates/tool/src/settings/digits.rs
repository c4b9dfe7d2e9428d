//! Numbers that people in different countries read differently.

/// Refuses a number such as 1,500 or 1.500, which is fifteen hundred to some and one and a half to others.
pub fn check_separators(number: &str) -> Result<(), String> {
    let Some((before, after)) = number.split_once([',', '.']) else { return Ok(()) };
    let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());
    let may_be_thousands = (1..=3).contains(&before.len()) && !before.starts_with('0') && after.len() == 3;
    if !(may_be_thousands && is_digits(before) && is_digits(after)) {
        return Ok(());
    }
    let fraction = match after.trim_end_matches('0') {
        "" => before.to_owned(),
        digits if digits == after => format!("{before}.{digits}0"),
        digits => format!("{before}.{digits}"),
    };
    Err(format!("the separator in {number} can mark thousands or a fraction: write {before}{after} or {fraction}"))
}

//! The messages of every scenario. A message's length and bytes follow from its number.

/// One in eight has several frames.
pub fn payload(number: u64) -> Vec<u8> {
    let mut payload = vec![number as u8; length(number)];
    payload[..8].copy_from_slice(&number.to_le_bytes());
    payload
}

pub fn length(number: u64) -> usize {
    let mixed = (number.wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 32) as usize;
    8 + mixed / 8 % if mixed.is_multiple_of(8) { 6000 } else { 600 }
}

pub fn number_in(payload: &[u8]) -> u64 {
    u64::from_le_bytes(*payload.first_chunk().expect("a message begins with its number"))
}

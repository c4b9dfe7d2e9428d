//! The two checksums that Aeron can record a frame with.

/// The tables of CRC-32C and of CRC-32, from their polynomials with the lowest bit first.
static TABLES: [[u32; 256]; 2] = [table(0x82F6_3B78), table(0xEDB8_8320)];

const fn table(polynomial: u32) -> [u32; 256] {
    let (mut table, mut byte) = ([0; 256], 0);
    while byte < table.len() {
        let (mut remainder, mut bit) = (byte as u32, 0);
        while bit < 8 {
            remainder = (remainder >> 1) ^ ((remainder & 1) * polynomial);
            bit += 1;
        }
        table[byte] = remainder;
        byte += 1;
    }
    table
}

/// Whether `checksum` is the CRC-32C or the CRC-32 of `bytes`.
pub fn matches(checksum: u32, bytes: &[u8]) -> bool {
    let of = |table: &[u32; 256]| !bytes.iter().fold(!0, |sum, byte| table[usize::from(sum as u8 ^ byte)] ^ (sum >> 8));
    TABLES.iter().any(|table| of(table) == checksum)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_standard_check_values_match() {
        let verdicts = [0xE306_9283, 0xCBF4_3926, 0].map(|checksum| super::matches(checksum, b"123456789"));
        assert_eq!(verdicts, [true, true, false]);
    }
}

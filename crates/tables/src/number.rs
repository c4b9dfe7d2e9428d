//! SBE's primitive types. A value is held as its bits, zero-extended to 64.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Primitive {
    Char,
    Int8,
    Int16,
    Int32,
    Int64,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    Float,
    Double,
}

use Primitive::*;

impl Primitive {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "char" => Char,
            "int8" => Int8,
            "int16" => Int16,
            "int32" => Int32,
            "int64" => Int64,
            "uint8" => UInt8,
            "uint16" => UInt16,
            "uint32" => UInt32,
            "uint64" => UInt64,
            "float" => Float,
            "double" => Double,
            _ => return None,
        })
    }

    #[inline]
    pub fn size(self) -> usize {
        match self {
            Char | Int8 | UInt8 => 1,
            Int16 | UInt16 => 2,
            Int32 | UInt32 | Float => 4,
            Int64 | UInt64 | Double => 8,
        }
    }

    #[inline]
    pub fn is_signed(self) -> bool {
        matches!(self, Int8 | Int16 | Int32 | Int64)
    }

    pub fn is_integer(self) -> bool {
        !matches!(self, Char | Float | Double)
    }

    #[inline]
    fn spare_bits(self) -> usize {
        64 - 8 * self.size()
    }

    /// The standard's value for an optional field that is not set.
    fn null(self) -> u64 {
        match self {
            Char => 0,
            Float => f32::NAN.to_bits().into(),
            Double => f64::NAN.to_bits(),
            _ if self.is_signed() => (1 << 63) >> self.spare_bits(),
            _ => u64::MAX >> self.spare_bits(),
        }
    }

    #[inline]
    pub fn integer(self, bits: u64) -> i128 {
        match self.is_signed() {
            true => (((bits << self.spare_bits()) as i64) >> self.spare_bits()).into(),
            false => bits.into(),
        }
    }

    /// None unless `text` is a value of this type.
    pub fn parse(self, text: &str) -> Option<u64> {
        match self {
            Char => text.parse::<char>().ok().and_then(|it| u8::try_from(it).ok()).map(u64::from),
            Float => text.parse::<f32>().ok().map(|it| it.to_bits().into()),
            Double => text.parse::<f64>().ok().map(f64::to_bits),
            _ => {
                let value: i128 = text.parse().ok()?;
                Some(value as u64 & (u64::MAX >> self.spare_bits())).filter(|&bits| self.integer(bits) == value)
            }
        }
    }
}

/// A primitive, as a schema puts it on the wire.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Number {
    pub primitive: Primitive,
    pub is_big_endian: bool,
    pub is_optional: bool,
    pub null: u64,
}

impl Number {
    pub fn required(primitive: Primitive, is_big_endian: bool) -> Self {
        Self { primitive, is_big_endian, is_optional: false, null: primitive.null() }
    }

    /// Reads the start of `bytes`.
    #[inline(always)]
    pub fn read(&self, bytes: &[u8]) -> u64 {
        match self.primitive.size() {
            1 => self.read_sized::<1>(bytes),
            2 => self.read_sized::<2>(bytes),
            4 => self.read_sized::<4>(bytes),
            _ => self.read_sized::<8>(bytes),
        }
    }

    /// As `read`, for a loop that knows the size.
    #[inline(always)]
    pub fn read_sized<const SIZE: usize>(&self, bytes: &[u8]) -> u64 {
        let mut wide = [0; 8];
        wide[..SIZE].copy_from_slice(&bytes[..SIZE]);
        if self.is_big_endian { u64::from_be_bytes(wide) >> (64 - 8 * SIZE) } else { u64::from_le_bytes(wide) }
    }

    pub fn encode(&self, bits: u64) -> Vec<u8> {
        let mut bytes = bits.to_le_bytes()[..self.primitive.size()].to_vec();
        if self.is_big_endian {
            bytes.reverse();
        }
        bytes
    }

    /// Whether these bits are its null value, be it optional or not. Any NaN stands for any other.
    #[inline(always)]
    pub fn is_null_value(&self, bits: u64) -> bool {
        bits == self.null
            || match self.primitive {
                Float => f32::from_bits(bits as u32).is_nan() && f32::from_bits(self.null as u32).is_nan(),
                Double => f64::from_bits(bits).is_nan() && f64::from_bits(self.null).is_nan(),
                // Schemas write `nullValue="0"` both for the digit and for NUL.
                Char => bits == 0,
                _ => false,
            }
    }

    #[inline(always)]
    pub fn is_null(&self, bits: u64) -> bool {
        self.is_optional && self.is_null_value(bits)
    }
}

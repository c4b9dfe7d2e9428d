//! Little-endian fields, in a row or at given offsets, as Aeron's messages and the library's tokens have them.

/// A field of any width.
pub(crate) trait Integer: Copy + PartialEq {
    /// None if `bytes` end before it does.
    fn read_at(bytes: &[u8], offset: usize) -> Option<Self>;
    fn write_at(self, bytes: &mut [u8], offset: usize);
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl Integer for $integer {
            #[inline]
            fn read_at(bytes: &[u8], offset: usize) -> Option<Self> {
                bytes.get(offset..)?.first_chunk().copied().map(Self::from_le_bytes)
            }

            #[inline]
            fn write_at(self, bytes: &mut [u8], offset: usize) {
                bytes[offset..][..size_of::<Self>()].copy_from_slice(&self.to_le_bytes());
            }
        }
    )*};
}

integers!(i8, i16, i32, i64, u8, u16, u32, u64);

#[derive(Default)]
pub struct Encoder(pub Vec<u8>);

impl Encoder {
    pub(crate) fn put(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn short(self, value: u16) -> Self {
        self.put(&value.to_le_bytes())
    }

    pub fn int(self, value: i32) -> Self {
        self.put(&value.to_le_bytes())
    }

    pub fn long(self, value: i64) -> Self {
        self.put(&value.to_le_bytes())
    }

    /// Writes the length of `value`, and then its bytes.
    pub fn text(self, value: impl AsRef<[u8]>) -> Self {
        self.int(value.as_ref().len() as i32).put(value.as_ref())
    }
}

/// Each field is None if the message ends before it does.
pub struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    #[inline]
    pub fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Option<[u8; N]> {
        self.bytes(N)?.try_into().ok()
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Option<u8> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn short(&mut self) -> Option<u16> {
        self.array().map(u16::from_le_bytes)
    }

    #[inline]
    pub fn int(&mut self) -> Option<i32> {
        self.array().map(i32::from_le_bytes)
    }

    #[inline]
    pub fn long(&mut self) -> Option<i64> {
        self.array().map(i64::from_le_bytes)
    }

    /// The bytes that follow their length.
    pub fn data(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.int()?).ok()?;
        self.bytes(length)
    }

    pub fn text(&mut self) -> Option<String> {
        Some(String::from_utf8_lossy(self.data()?).into_owned())
    }
}

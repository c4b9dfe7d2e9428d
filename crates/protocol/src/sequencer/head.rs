//! The eight bytes that begin every message of the sequencer.

const MAGIC: [u8; 4] = *b"ASEQ";
const VERSION: u8 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Claim = 1,
    Data = 2,
    Release = 3,
    Greeting = 16,
    Answer = 17,
    TablePart = 32,
}

impl Kind {
    #[inline]
    pub(super) fn from_code(code: u8) -> Option<Self> {
        let kinds = [Self::Data, Self::Answer, Self::Claim, Self::Release, Self::Greeting, Self::TablePart];
        kinds.into_iter().find(|&kind| kind as u8 == code)
    }

    #[inline]
    pub(super) fn head(self) -> [u8; 8] {
        [MAGIC[0], MAGIC[1], MAGIC[2], MAGIC[3], VERSION, self as u8, 0, 0]
    }

    /// The kind of `message`, and what follows its head. None if it is a stranger's, or of another version.
    #[inline]
    pub(super) fn split(message: &[u8]) -> Option<(Self, &[u8])> {
        let (head, rest) = message.split_first_chunk::<8>()?;
        Self::from_code(head[5]).filter(|kind| kind.head() == *head).map(|kind| (kind, rest))
    }
}

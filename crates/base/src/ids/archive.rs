//! The ids that an Archive gives out.

number! {
    /// An Archive's `aeron.archive.id`. Two Archives can have the same.
    ArchiveId(i64)
}

number! {
    /// Names one client's session with an Archive.
    ControlSessionId(i64)
}

number! {
    /// Names one replay of an Archive.
    ReplaySessionId(i64)
}

number! {
    /// Lets a control session ask for a replay on another publication than its own.
    ReplayToken(i64)
}

number! {
    /// Names a recording in the catalogue of one Archive, and means nothing on another. Ids are given out in rising order.
    RecordingId(i64)
}

impl RecordingId {
    /// The first that an Archive gives out.
    pub const FIRST: Self = Self(0);
    /// Aeron's null, which lies just before `FIRST`.
    pub const NONE: Self = Self(-1);

    #[inline]
    #[must_use]
    pub const fn next(self) -> Self {
        Self(self.0 + 1)
    }

    #[inline]
    #[must_use]
    pub const fn previous(self) -> Self {
        Self(self.0 - 1)
    }
}

//! The ids that a media driver knows.

number! {
    /// Aeron's session id, which tells the publications of one stream apart. It is signed, and can be given out again.
    SessionId(i32)
}

number! {
    /// Tells the streams of one channel apart.
    StreamId(i32)
}

number! {
    /// Names a term of a log. It wraps around, so its order means nothing.
    TermId(i32)
}

number! {
    /// Ties an answer to its request, with a driver, an Archive or a Cluster.
    CorrelationId(i64)
}

impl CorrelationId {
    /// The id of a request that gets no answer.
    pub const NONE: Self = Self(-1);
}

number! {
    /// Names a publication, a subscription, an image or a counter within one run of a driver. A log is named by the
    /// registration id of its publication or image. What was added later has a higher one.
    RegistrationId(i64)
}

/// What a command adds is registered under the command's correlation id.
impl From<CorrelationId> for RegistrationId {
    fn from(id: CorrelationId) -> Self {
        Self(id.0)
    }
}

number! {
    /// Names a client within one run of a driver.
    ClientId(i64)
}

/// A client's heartbeat counter is registered under the client's id.
impl From<ClientId> for RegistrationId {
    fn from(id: ClientId) -> Self {
        Self(id.0)
    }
}

number! {
    /// The index of a counter in `cnc.dat`. The driver gives it out again after the counter has been freed.
    CounterId(i32)
}

number! {
    /// A process id, as wide as `cnc.dat` stores it. It means something only in its own namespace.
    ProcessId(i64)
}

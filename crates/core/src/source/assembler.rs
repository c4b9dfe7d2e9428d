//! Puts one session's fragments back together, in bounded memory, and notices when some are missing.

/// The buffer's smallest size, which lets one poll lend many short fragmented messages.
const MIN_CAPACITY: usize = 128 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    /// Between messages.
    Idle,
    /// In a message whose start was never seen, and is not to be reported.
    Orphaned,
    /// The message so far is the buffer from this offset on.
    Gathering(usize),
    /// In a message that is too long. Holds its length so far.
    Skipping(usize),
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Outcome<'a> {
    Absorbed,
    Message(&'a [u8]),
    TooLong(usize),
    /// The fragment was not taken: something is missing before it. Offer it again.
    Broken,
    /// The fragment was not taken: the buffer cannot grow while messages in it are lent.
    Full,
}

pub(crate) struct Assembler {
    state: State,
    /// Holds the whole messages that are lent, and then the one being gathered.
    buffer: Vec<u8>,
    limit: usize,
}

impl Assembler {
    /// With `may_start_mid_message`, fragments before the first beginning are no loss.
    pub fn new(limit: usize, may_start_mid_message: bool) -> Self {
        Self { state: if may_start_mid_message { State::Orphaned } else { State::Idle }, buffer: Vec::new(), limit }
    }

    /// One that is given every message, and so has its smallest buffer from the start. None if there is no memory.
    pub fn with_room(limit: usize) -> Option<Self> {
        let mut assembler = Self::new(limit, true);
        assembler.grow(0).then_some(assembler)
    }

    /// The last `length` bytes of the message that `push` has just returned.
    #[inline(always)]
    pub fn tail(&self, length: usize) -> &[u8] {
        &self.buffer[self.buffer.len() - length..]
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.state == State::Idle
    }

    /// Whether part of a message has been taken, and neither delivered nor reported yet.
    pub fn has_partial(&self) -> bool {
        matches!(self.state, State::Gathering(_) | State::Skipping(_))
    }

    /// Forgets any partial message, and passes over the fragments of it that are still to come.
    pub fn abandon(&mut self) {
        if let State::Gathering(start) = self.state {
            self.buffer.truncate(start);
        }
        self.state = State::Orphaned;
    }

    /// Called for a one-frame message that is not pushed. It ends the passing over of an abandoned one.
    pub fn resume(&mut self) {
        debug_assert!(!self.has_partial(), "part of a message would be dropped in silence");
        self.state = State::Idle;
    }

    /// The messages returned so far are no longer in use.
    #[inline(always)]
    pub fn release(&mut self) {
        match self.state {
            State::Gathering(0) => {}
            State::Gathering(start) => {
                self.buffer.drain(..start);
                self.state = State::Gathering(0);
            }
            _ => self.buffer.clear(),
        }
    }

    /// Takes one fragment, which may be a whole message.
    pub fn push(&mut self, begins: bool, ends: bool, payload: &[u8]) -> Outcome<'_> {
        let state = match (self.state, begins) {
            (State::Idle | State::Orphaned, true) => State::Gathering(self.buffer.len()),
            (State::Idle, false) | (_, true) => {
                self.abandon();
                return Outcome::Broken;
            }
            (state, false) => state,
        };
        self.state = match state {
            State::Gathering(start) => {
                let length = self.buffer.len() - start + payload.len();
                let fits = payload.len() <= self.buffer.capacity() - self.buffer.len();
                if length <= self.limit && !fits && start > 0 {
                    return Outcome::Full;
                }
                if length <= self.limit && (fits || self.grow(length)) {
                    self.buffer.extend_from_slice(payload);
                    state
                } else {
                    self.buffer.truncate(start);
                    State::Skipping(length)
                }
            }
            State::Skipping(length) => State::Skipping(length + payload.len()),
            state => state,
        };
        if !ends {
            return Outcome::Absorbed;
        }
        match std::mem::replace(&mut self.state, State::Idle) {
            State::Gathering(start) => Outcome::Message(&self.buffer[start..]),
            State::Skipping(length) => Outcome::TooLong(length),
            _ => Outcome::Absorbed,
        }
    }

    #[inline(always)]
    pub fn is_gathering(&self) -> bool {
        matches!(self.state, State::Gathering(_))
    }

    /// The short way for a fragment that neither begins nor ends the message. False if it is left for `push`.
    #[inline(always)]
    pub fn extend(&mut self, payload: &[u8]) -> bool {
        let State::Gathering(start) = self.state else { return false };
        let end = self.buffer.len() + payload.len();
        let fits = end <= self.buffer.capacity() && end - start <= self.limit;
        if fits {
            self.buffer.extend_from_slice(payload);
        }
        fits
    }

    /// Makes room for a message of `length` bytes. False if there is no memory, which must not abort the host.
    #[cold]
    fn grow(&mut self, length: usize) -> bool {
        let capacity = length.next_power_of_two().max(MIN_CAPACITY).min(self.limit);
        aconn_base::memory::grow_to(&mut self.buffer, capacity)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(seeded::cases(256))]

        /// Each message is a list of fragments, any of which may be lost.
        #[test]
        fn only_whole_messages_come_out_and_lent_ones_never_move(
            messages in prop::collection::vec(prop::collection::vec((1..60usize, prop::bool::weighted(0.9)), 2..6), 1..30),
            limit in 50..300usize,
        ) {
            let mut assembler = Assembler::new(limit, false);
            let mut is_in_order = true;
            for (number, fragments) in messages.iter().enumerate() {
                let mut said = Vec::new();
                for (index, &(length, arrives)) in fragments.iter().enumerate() {
                    if !arrives {
                        // The driver pads over what is lost.
                        assembler.abandon();
                        is_in_order = false;
                        continue;
                    }
                    for _attempt in 0..3 {
                        let (address, has_lent) = (assembler.buffer.as_ptr(), !matches!(assembler.state, State::Gathering(0)) && !assembler.buffer.is_empty());
                        match assembler.push(index == 0, index + 1 == fragments.len(), &vec![number as u8; length]) {
                            Outcome::Full => { assembler.release(); continue }
                            Outcome::Broken => { prop_assert!(!is_in_order); continue }
                            Outcome::Message(bytes) => said.push(Ok(bytes.to_vec())),
                            Outcome::TooLong(length) => said.push(Err(length)),
                            Outcome::Absorbed => {}
                        }
                        prop_assert!(!has_lent || address == assembler.buffer.as_ptr());
                        break;
                    }
                    prop_assert!(assembler.buffer.capacity() <= limit);
                }
                let length = fragments.iter().map(|(length, _)| length).sum();
                let whole = if length > limit { Err(length) } else { Ok(vec![number as u8; length]) };
                let is_complete = fragments.iter().all(|&(_, arrives)| arrives);
                prop_assert_eq!(said, Vec::from_iter(is_complete.then_some(whole)));
            }
        }
    }

    #[test]
    fn a_missing_start_or_end_is_reported_once() {
        let mut assembler = Assembler::new(100, false);
        assert_eq!(assembler.push(false, false, b"b"), Outcome::Broken);
        assert_eq!(assembler.push(false, false, b"b"), Outcome::Absorbed);
        assert_eq!(assembler.push(true, false, b"c"), Outcome::Absorbed);
        assert_eq!(assembler.push(true, false, b"d"), Outcome::Broken);
        assert_eq!(assembler.push(true, false, b"d"), Outcome::Absorbed);
        assert_eq!(assembler.push(false, true, b"e"), Outcome::Message(b"de"));
    }
}

//! What a producer writes in the channel of each of its recordings. The Archive keeps it, so it is a stored format.

use super::PublicationMark;
use crate::identity::Rank;
use aconn_base::config::Channel;
use aconn_protocol::Recording;
use xxhash_rust::xxh3::xxh3_64;

const PRODUCER: &str = Recording::PRODUCER_KEY;
const LIFE: &str = "aconn-life";
const AFTER: &str = "aconn-after";
const FIRST: &str = "aconn-first";

/// A `producerId`, with each byte that could mean something in a URI written as `%XX`.
#[derive(Clone)]
pub struct EncodedId(String);

impl EncodedId {
    pub fn new(id: &str) -> Self {
        let encode = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.".contains(&byte) {
            true => char::from(byte).to_string(),
            false => format!("%{byte:02X}"),
        };
        Self(id.bytes().map(encode).collect())
    }

    /// Text that the channel of each of its recordings holds.
    pub fn channel_part(&self) -> String {
        format!("{PRODUCER}={}|", self.0)
    }

    pub fn is_in(&self, channel: &Channel) -> bool {
        channel.get(PRODUCER) == Some(&self.0)
    }
}

/// One sink of a producer. The greater fences the lesser.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Life {
    pub number: u64,
    /// Decides between sinks that were created at once.
    pub draw: u64,
}

/// They sort in the order in which their recordings can have been written to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProducerMark {
    pub life: Life,
    /// Counts the recordings of that life.
    pub part: u64,
    /// The producer's last value, as it was read just before the recording began.
    pub after: Option<i64>,
}

impl ProducerMark {
    pub fn parameters(&self, id: &EncodedId) -> Vec<(&'static str, String)> {
        let Self { life: Life { number, draw }, part, after } = self;
        let mut parameters = vec![(PRODUCER, id.0.clone()), (LIFE, format!("{number}.{draw}.{part}"))];
        parameters.extend(after.map(|value| (AFTER, value.to_string())));
        parameters
    }

    pub fn read(channel: &Channel) -> Option<Self> {
        let mut numbers = channel.get(LIFE)?.splitn(3, '.').map(|number| number.parse().ok());
        let life = Life { number: numbers.next()??, draw: numbers.next()?? };
        Some(Self { life, part: numbers.next()??, after: channel.get(AFTER).map(str::parse).transpose().ok()? })
    }
}

/// The rank of the life that began a sequence of values. Each later life hands it on, so that a source can tell two
/// sequences apart after that life has been removed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FirstLife(pub(crate) Rank);

impl FirstLife {
    /// For a life that goes on from the recording with this channel. None if that was made before lives had ranks.
    pub fn after(channel: &Channel) -> Option<Self> {
        match ProducerMark::read(channel)?.after {
            Some(_) => Self::read(channel),
            None => PublicationMark::read(channel).map(|mark| Self(mark.rank)),
        }
    }

    pub fn parameter(self) -> (&'static str, String) {
        (FIRST, self.0.number().to_string())
    }

    pub(crate) fn read(channel: &Channel) -> Option<Self> {
        channel.get(FIRST)?.parse().ok().map(|number| Self(Rank::new(number)))
    }
}

/// Stands for a `producerId` in tokens and traces, which have no room for its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ProducerKey(pub(crate) u32);

impl ProducerKey {
    pub fn read(channel: &Channel) -> Option<Self> {
        channel.get(PRODUCER).map(|id| Self(xxh3_64(id.as_bytes()) as u32))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn marked(mark: ProducerMark, id: &str) -> String {
        let parameters = mark.parameters(&EncodedId::new(id));
        parameters.iter().fold(Channel::default(), |channel, (key, value)| channel.with(key, value)).to_string()
    }

    #[test]
    fn the_stored_form_stays() {
        let mark = ProducerMark { life: Life { number: 7, draw: 99 }, part: 2, after: Some(-5) };
        let stored = "aeron:ipc?aconn-producer=a-1%7C%C3%A9|aconn-life=7.99.2|aconn-after=-5";
        assert_eq!(marked(mark, "a-1|é"), stored);
        assert_eq!(ProducerMark::read(&stored.parse().unwrap()), Some(mark));
    }

    #[test]
    fn each_life_hands_the_first_on() {
        let after = |marks: &str| FirstLife::after(&format!("aeron:ipc?aconn-life=7.9.0{marks}").parse().unwrap());
        assert_eq!(after("|aconn-publication=ff.7..").unwrap().parameter(), ("aconn-first", "255".to_owned()));
        assert_eq!(after("|aconn-publication=fff.7..|aconn-after=3|aconn-first=255"), Some(FirstLife(Rank::new(255))));
        assert_eq!(after("|aconn-publication=fff.7..|aconn-after=3"), None);
        assert_eq!(after(""), None);
    }

    proptest! {
        #![proptest_config(seeded::cases(256))]

        #[test]
        fn any_id_is_one_parameter_and_matches_no_longer_id(id: Vec<char>, number: u64, after: Option<i64>) {
            let id = String::from_iter(id.iter().take(60)) + "|";
            let mark = ProducerMark { life: Life { number, draw: !number }, part: 0, after };
            let text = marked(mark, &id);
            let channel: Channel = text.parse().unwrap();
            prop_assert_eq!(channel.without(&[PRODUCER, LIFE, AFTER]), Channel::default());
            prop_assert_eq!(ProducerMark::read(&channel), Some(mark));
            prop_assert!(EncodedId::new(&id).is_in(&channel) && text.contains(&EncodedId::new(&id).channel_part()));
            prop_assert!(!marked(mark, &(id.clone() + "x")).contains(&EncodedId::new(&id).channel_part()));
        }
    }
}

//! Reading commands, and writing notes and answers.

use crate::setters::Json;
use aeron_connector::{Error, ErrorKind, SinkMonitor, SourceMonitor};
use std::any::Any;
use std::collections::VecDeque;
use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::time::Duration;

/// The words that follow `ok`.
pub type Answer = Result<String, Failure>;

pub struct Failure {
    status: String,
    text: String,
}

/// What a runner panics with when it is told to throw.
pub struct Thrown;

/// Unwinds as a panic does, but prints nothing.
pub fn throw() -> ! {
    std::panic::resume_unwind(Box::new(Thrown))
}

impl Failure {
    pub fn plain(status: &str) -> Self {
        Self { status: status.to_owned(), text: String::new() }
    }

    pub fn of_panic(panic: Box<dyn Any + Send>) -> Self {
        Self::plain(if panic.is::<Thrown>() { "THROWN" } else { "BUG" })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let text = error.to_string().replace('\n', " ");
        let is_closed = error.kind() == ErrorKind::InvalidState && text.starts_with("the sink is closed");
        Self { status: if is_closed { "CLOSED".to_owned() } else { header_name(error.kind()) }, text }
    }
}

/// `CaughtUp` becomes `CAUGHT_UP`.
pub fn header_name(variant: impl Debug) -> String {
    let name = format!("{variant:?}");
    let parted =
        name.char_indices().flat_map(|(at, letter)| [(at > 0 && letter.is_uppercase()).then_some('_'), Some(letter)]);
    parted.flatten().collect::<String>().to_uppercase()
}

pub enum Monitor {
    Source(SourceMonitor),
    Sink(SinkMonitor),
}

impl Monitor {
    pub fn metrics(&self) -> String {
        let shown = match self {
            Self::Source(monitor) => format!("{:?}", monitor.metrics()),
            Self::Sink(monitor) => format!("{:?}", monitor.metrics()),
        };
        shown.split(['{', '}']).nth(1).unwrap().trim().replace(": ", "=").replace(',', "").to_uppercase()
    }
}

pub struct Message {
    pub payload: Vec<u8>,
    pub value: Option<i64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Task(pub u8);

impl Task {
    pub fn say(self, words: impl Display) {
        println!("{} {words}", self.0);
    }

    pub fn answer(self, answer: Answer) {
        match answer {
            Ok(words) => self.say(format_args!("ok {words}")),
            Err(Failure { status, text }) => self.say(format_args!("error {status} {text}")),
        }
    }

    pub fn note_outcome(self, index: usize, outcome: aeron_connector::Result<i64>) {
        let status = outcome.map_or_else(|error| Failure::from(error).status, |_| "OK".to_owned());
        self.say(format_args!("outcome {index} {status}"));
    }
}

/// Notes an `Event` or an `OwnedEvent`.
macro_rules! note_event {
    ($task:expr, $event:expr) => {{
        let event = &$event;
        let payload = String::from_iter(event.payload().iter().map(|byte| format!("{byte:02x}")));
        let flags = [event.is_replayed(), event.is_invalid_utf8(), event.is_unclean()];
        $task.say(format_args!(
            "event {} {} {} {} {} {} {} {}",
            $crate::protocol::header_name(event.kind()),
            if payload.is_empty() { "-" } else { &payload },
            event.value(),
            event.session_id(),
            event.position(),
            event.recording_id().unwrap_or(-1),
            event.stream_id(),
            flags.iter().rev().fold(0, |sum, &flag| 2 * sum + u8::from(flag)),
        ))
    }};
}

pub(crate) use note_event;

pub struct Command {
    pub task: Task,
    pub name: String,
    words: VecDeque<String>,
}

impl Command {
    pub fn parse(line: &str) -> Self {
        let mut words = VecDeque::from_iter(line.split(' ').map(str::to_owned));
        let task = Task(words.pop_front().unwrap().parse().unwrap());
        Self { task, name: words.pop_front().unwrap(), words }
    }

    pub fn word<T: FromStr<Err: Debug>>(&mut self) -> T {
        self.words.pop_front().unwrap().parse().unwrap()
    }

    pub fn timeout(&mut self) -> Duration {
        Duration::from_millis(self.word())
    }

    pub fn config<T: for<'a> Json<'a>>(&mut self) -> T {
        T::of(&self.word())
    }

    pub fn messages(&mut self) -> Vec<Message> {
        let decode = |word: String| {
            let (digits, value) = word.split_once(':').map_or((&*word, None), |(digits, value)| (digits, Some(value)));
            let bytes = (0..digits.len() / 2).map(|at| u8::from_str_radix(&digits[2 * at..][..2], 16).unwrap());
            Message { payload: bytes.collect(), value: value.map(|value| value.parse().unwrap()) }
        };
        self.words.drain(..).map(decode).collect()
    }

    pub fn payload(&mut self) -> Vec<u8> {
        self.messages().remove(0).payload
    }

    pub fn batch(&mut self) -> Vec<(Vec<u8>, i64)> {
        self.messages().into_iter().map(|message| (message.payload, message.value.unwrap_or(0))).collect()
    }

    /// Fills a claim, and throws if the command is `abort`.
    pub fn fill(&self, room: &mut [u8], payload: &[u8]) {
        room.copy_from_slice(payload);
        if self.name == "abort" {
            throw();
        }
    }
}

//! Compares the events that a runner has noted with those that a step expects.

use crate::Result;
use crate::messages::{self, Message};
use std::collections::{BTreeMap, VecDeque};
use support::{ACONN_FLAG_BATCH_SUSPECT, ACONN_FLAG_INVALID_UTF8, ACONN_FLAG_REPLAYED, ACONN_FLAG_UNCLEAN};

pub type Variables = BTreeMap<String, String>;

const MESSAGE: &str = "MESSAGE";
const FIELDS: [&str; 6] = ["value", "session", "position", "recording", "stream", "flags"];
const FLAGS: [(&str, u32); 4] = [
    ("REPLAYED", ACONN_FLAG_REPLAYED),
    ("INVALID_UTF8", ACONN_FLAG_INVALID_UTF8),
    ("UNCLEAN", ACONN_FLAG_UNCLEAN),
    ("BATCH_SUSPECT", ACONN_FLAG_BATCH_SUSPECT),
];
/// An event has these flags only where its step says so.
const STATED_FLAGS: u32 = ACONN_FLAG_INVALID_UTF8 | ACONN_FLAG_UNCLEAN;
/// Notices that report no loss, and whose timing a scenario does not control. A step need not list them.
const HARMLESS: [&str; 4] = ["SESSION_JOINED", "SESSION_LEFT", "CAUGHT_UP", "FELL_BEHIND"];

struct Event<'a> {
    kind: &'a str,
    payload: &'a str,
    /// In the order of `FIELDS`. One that the host does not show is `None`.
    fields: Vec<Option<i64>>,
}

impl<'a> Event<'a> {
    fn parse(note: &'a str, may_lack_fields: bool) -> Result<Self> {
        let words = Vec::from_iter(note.split(' '));
        let ["event", kind, payload, fields @ ..] = &words[..] else { return Err(format!("{note:.80} is no event")) };
        let field = |word: &&str| match word.parse() {
            Ok(number) => Ok(Some(number)),
            Err(_) if *word == "?" && may_lack_fields => Ok(None),
            Err(_) => Err(format!("an event has the field {word}")),
        };
        if fields.len() != FIELDS.len() {
            return Err(format!("an event has {} fields after its payload", fields.len()));
        }
        Ok(Self { kind, payload, fields: fields.iter().map(field).collect::<Result<_>>()? })
    }

    fn field(&self, name: &str) -> Option<i64> {
        self.fields[FIELDS.iter().position(|field| *field == name).unwrap_or_else(|| panic!("no field is {name}"))]
    }

    fn is_harmless(&self) -> bool {
        HARMLESS.contains(&self.kind) && self.field("flags").unwrap_or(0) == 0
    }

    fn describe(&self) -> String {
        if self.kind == MESSAGE { messages::show(self.payload) } else { format!("{} {:?}", self.kind, self.fields) }
    }
}

/// One word of a step: a notice, or messages.
struct Expected {
    kind: String,
    /// Each publisher's messages that are still to come. They may be interleaved in any way.
    runs: Vec<VecDeque<Message>>,
    conditions: Vec<String>,
    /// What may come before it.
    preceded_by: Extras,
}

/// The events that may come at one place in a step without being listed.
#[derive(Clone, Copy, Default)]
enum Extras {
    #[default]
    HarmlessNotices,
    AnyNotices,
    AnyEvents,
}

impl Extras {
    fn named(word: &str) -> Option<Self> {
        match word {
            "..." => Some(Self::AnyNotices),
            "***" => Some(Self::AnyEvents),
            _ => None,
        }
    }

    fn allow(self, event: &Event) -> bool {
        match self {
            Self::HarmlessNotices => event.is_harmless(),
            Self::AnyNotices => event.kind != MESSAGE,
            Self::AnyEvents => true,
        }
    }
}

impl Expected {
    fn count(&self) -> usize {
        if self.kind == MESSAGE { self.runs.iter().map(VecDeque::len).sum() } else { 1 }
    }

    fn take_message(&mut self, event: &Event) -> Result {
        let is_next = |run: &VecDeque<Message>| run.front().is_some_and(|next| next.payload == event.payload);
        let Some(run) = self.runs.iter().position(is_next) else {
            let due = self.runs.iter().filter_map(VecDeque::front).map(|next| messages::show(&next.payload));
            return Err(format!("{} was due", Vec::from_iter(due).join(" or ")));
        };
        match self.runs[run].pop_front().unwrap().value.zip(event.field("value")) {
            Some((sent, value)) if sent != value => Err(format!("its value is {value}, and not {sent}")),
            _ => Ok(()),
        }
    }

    fn check_conditions(&self, event: &Event, variables: &mut Variables) -> Result {
        let mut stated = 0;
        for condition in &self.conditions {
            if let Some((_, flag)) = FLAGS.iter().find(|(name, _)| name == condition) {
                stated |= flag;
            } else if let Some((field, variable)) = condition.split_once("=@") {
                variables.insert(variable.to_owned(), event.field(field).map_or("?".to_owned(), |it| it.to_string()));
            } else if let Some(number) = event.field(name_in(condition)) {
                check_number(condition, number)?;
            }
        }
        match event.field("flags") {
            Some(flags) if flags as u32 & (STATED_FLAGS | stated) != stated => Err(format!("its flags are {flags}")),
            _ => Ok(()),
        }
    }
}

/// The name that a condition such as `value>0` begins with.
pub fn name_in(condition: &str) -> &str {
    condition.split(['=', '>', '<']).next().unwrap()
}

pub fn check_number(condition: &str, number: i64) -> Result {
    let name = name_in(condition);
    let (operator, bound) = condition[name.len()..].split_at(1);
    let order = number.cmp(&bound.parse().map_err(|_| format!("{condition} has no number"))?);
    let holds = match operator {
        ">" => order.is_gt(),
        "<" => order.is_lt(),
        _ => order.is_eq(),
    };
    if holds { Ok(()) } else { Err(format!("{name} is {number}, where {condition} is expected")) }
}

/// The kind of event that a word of a step stands for, unless it stands for any.
pub fn kind_of(word: &str) -> Option<&str> {
    let name = word.trim_start_matches('~').split(',').next().unwrap();
    let is_notice = name.bytes().all(|letter| letter.is_ascii_uppercase() || letter == b'_');
    Extras::named(word).is_none().then_some(if is_notice { name } else { MESSAGE })
}

pub struct Pattern {
    due: VecDeque<Expected>,
    /// Notices that must come, at any place.
    floating: Vec<Expected>,
    followed_by: Extras,
}

impl Pattern {
    pub fn parse(words: &[String]) -> Self {
        let (mut due, mut floating, mut extras) = (VecDeque::new(), Vec::new(), Extras::default());
        for word in words {
            if let Some(kind) = kind_of(word) {
                let mut parts = word.split(',');
                let runs = parts.next().unwrap().split('+').filter(|_| kind == MESSAGE);
                let runs = runs.map(|run| messages::parse(run).into()).collect();
                let conditions = parts.map(Into::into).collect();
                let expected = Expected { kind: kind.to_owned(), runs, conditions, preceded_by: extras };
                if word.starts_with('~') { floating.push(expected) } else { due.push_back(expected) }
            }
            extras = Extras::named(word).unwrap_or_default();
        }
        Self { due, floating, followed_by: extras }
    }

    /// The `KIND COUNT` at which a loop has had all of it.
    pub fn end(&self) -> String {
        let kind = &self.due.back().expect("a read expects something").kind;
        format!("{kind} {}", self.due.iter().filter(|it| it.kind == *kind).map(Expected::count).sum::<usize>())
    }

    pub fn check(mut self, notes: &[String], may_lack_fields: bool, variables: &mut Variables) -> Result {
        for (index, note) in notes.iter().enumerate() {
            let event = Event::parse(note, may_lack_fields)?;
            self.take(&event, variables).map_err(|cause| format!("event {index} is {}: {cause}", event.describe()))?;
        }
        let missing = self.due.iter().chain(&self.floating).next();
        missing.map_or(Ok(()), |due| Err(format!("{} more of {} did not come", due.count(), due.kind)))
    }

    fn take(&mut self, event: &Event, variables: &mut Variables) -> Result {
        if let Some(index) = self.floating.iter().position(|due| due.kind == event.kind) {
            return self.floating.remove(index).check_conditions(event, variables);
        }
        let extras = self.due.front().map_or(self.followed_by, |due| due.preceded_by);
        match self.due.front_mut() {
            Some(due) if due.kind == event.kind => {
                if due.kind == MESSAGE {
                    due.take_message(event)?;
                }
                due.check_conditions(event, variables)?;
                if due.runs.iter().all(VecDeque::is_empty) {
                    self.due.pop_front();
                }
                Ok(())
            }
            _ if extras.allow(event) => Ok(()),
            Some(due) => Err(format!("a {} was due", due.kind)),
            None => Err("nothing more was due".to_owned()),
        }
    }
}

#[test]
fn a_pattern_refuses_a_hole_a_repeat_a_wrong_value_and_an_unlisted_loss() {
    let check = |pattern: &str, notes: &[&str]| {
        let notes = Vec::from_iter(notes.iter().map(|note| format!("event {note}")));
        let words = Vec::from_iter(pattern.split(' ').map(str::to_owned));
        Pattern::parse(&words).check(&notes, false, &mut Variables::new()).is_ok()
    };
    let (one, two) = ("MESSAGE 31 1 7 64 -1 9 0", "MESSAGE 32 2 7 128 -1 9 0");
    let (gap, left, unclean) = ("GAP - 64 7 0 -1 9 0", "SESSION_LEFT - 0 7 0 -1 9 0", "SESSION_LEFT - 0 7 0 -1 9 4");
    assert!(check("1..2:n", &[one, left, two]) && check("1+2", &[two, one]) && check("1 ... 2", &[one, gap, two]));
    for notes in [&[one][..], &[two, one], &[one, one, two], &[one, two, two], &[one, gap, two], &[one, unclean, two]] {
        assert!(!check("1..2", notes), "{notes:?}");
    }
    assert!(check("~GAP 1..2", &[one, gap, two]) && !check("~GAP 1..2", &[one, two]));
    assert!(!check("1:2", &[one]) && !check("1,position>64", &[one]) && !check("1,REPLAYED", &[one]));
    assert!(!check("SESSION_LEFT", &[unclean]) && !check("1", &["MESSAGE 31 ? 7 64 -1 9 0"]));
}

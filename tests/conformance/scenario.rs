//! Reads the files in `scenarios`.

use crate::Result;
use std::collections::BTreeSet;

pub const OPENS: [&str; 3] = ["source", "sink", "cluster"];
/// The protocol's commands whose first word is a handle.
pub const CALLS: [&str; 19] = [
    "close",
    "metrics",
    "read",
    "throw",
    "poll",
    "start",
    "checkpoint",
    "connected",
    "offer",
    "text",
    "try",
    "batch",
    "claim",
    "abort",
    "flush",
    "receipt",
    "await",
    "send",
    "resume",
];

pub struct Scenario {
    pub name: String,
    pub title: String,
    /// The start of each row of docs/guarantees.md that it shows.
    pub rows: Vec<String>,
    /// The keys whose effect it shows, such as `sink.record`.
    pub keys: Vec<String>,
    /// What it needs of a host besides commands and keys.
    traits: Vec<String>,
    pub steps: Vec<Step>,
}

/// One line. Its words may still hold variables.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub line_number: usize,
    pub text: String,
    /// A host that lacks its command passes over it, and plays the rest.
    pub is_optional: bool,
    /// It is repeated until it gives what is expected.
    pub is_repeated: bool,
    /// It is repeated until this task in the background has answered, and must give what is expected each time.
    pub until: Option<String>,
    /// It is judged at a later `join` or `cancel` of its task.
    pub is_in_background: bool,
    /// Its handle is the peer's, and not that of the host under test.
    pub is_peers: bool,
    pub task: String,
    pub verb: String,
    pub arguments: Vec<String>,
    pub gives: Vec<String>,
    /// The statuses that it may fail with. If there are none, it must succeed.
    pub fails: Vec<String>,
    pub saying: String,
    /// The variable that keeps its answer.
    pub kept_as: Option<String>,
}

impl Step {
    fn parse(line_number: usize, text: &str) -> Result<Self> {
        let mut step = Self { line_number, text: text.to_owned(), task: "main".to_owned(), ..Self::default() };
        let mut words = text.split_whitespace().map(str::to_owned);
        while step.verb.is_empty() {
            let word = words.next().ok_or("it has no command")?;
            match word.as_str() {
                "maybe" => step.is_optional = true,
                "eventually" => step.is_repeated = true,
                "meanwhile" => step.is_in_background = true,
                "peer" => step.is_peers = true,
                _ if word.ends_with(':') => step.task = word.trim_end_matches(':').to_owned(),
                _ => step.verb = word,
            }
        }
        let mut is_in_gives = false;
        while let Some(word) = words.next() {
            match word.as_str() {
                "gives" => is_in_gives = true,
                "fails" => step.fails = words.next().ok_or("it names no status")?.split('|').map(Into::into).collect(),
                "saying" => step.saying = Vec::from_iter(words.by_ref()).join(" "),
                "until" => step.until = words.next(),
                "as" => step.kept_as = words.next(),
                _ if is_in_gives => step.gives.push(word),
                _ => step.arguments.push(word),
            }
        }
        match step.verb.as_str() {
            "throw" | "abort" => step.fails = vec!["THROWN".to_owned()],
            // A cancel that comes before the task has begun its call does nothing.
            "cancel" => step.until = step.arguments.first().cloned(),
            "refuse" => (step.fails, step.is_optional) = (vec!["INVALID_CONFIG".to_owned()], true),
            _ => {}
        }
        Ok(step)
    }

    /// Whether it acts on a server, once for all hosts.
    pub fn is_of_a_server(&self) -> bool {
        self.verb == "the"
    }

    /// The kind of handle that it opens, or tries to.
    pub fn opens(&self) -> Option<&str> {
        let kind = if self.verb == "refuse" { self.arguments.first()? } else { &self.verb };
        OPENS.contains(&kind.as_str()).then_some(kind)
    }

    /// The keys that it sets, such as `sink.driver.mtuLength`. A list counts as one key.
    pub fn keys(&self) -> Vec<String> {
        let Some(kind) = self.opens() else { return Vec::new() };
        let key = |(path, _): (&str, &str)| {
            let names = path.split('.').take_while(|part| part.parse::<usize>().is_err());
            format!("{kind}.{}", Vec::from_iter(names).join("."))
        };
        self.arguments.iter().filter_map(|word| word.split_once('=')).map(key).collect()
    }

    /// Each name by which a host can say that it lacks what this step needs.
    pub fn needs(&self) -> Vec<String> {
        if self.is_peers {
            return Vec::new();
        }
        let mut needs = vec![self.opens().unwrap_or(&self.verb).to_owned()];
        for key in self.keys() {
            needs.extend([format!("key.{key}"), format!("key.{}", key.split_once('.').unwrap().1)]);
        }
        // A host that lacks some metrics is still judged by the rest.
        needs.retain(|need| need != "metrics");
        needs
    }
}

impl Scenario {
    pub fn all() -> Vec<Self> {
        let parse = |(name, text): (String, String)| {
            Self::parse(&name, &text).unwrap_or_else(|cause| panic!("the scenario {name}: {cause}"))
        };
        crate::files_in("scenarios").into_iter().map(parse).collect()
    }

    fn parse(name: &str, text: &str) -> Result<Self> {
        let mut lines = (1..).zip(text.lines().map(str::trim));
        let title = lines.next().ok_or("it is empty")?.1.to_owned();
        let (mut rows, mut keys, mut traits, mut steps) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut peers_handles = BTreeSet::new();
        for (number, line) in lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#')) {
            match line.split_once(": ") {
                Some(("covers", row)) => rows.push(row.to_owned()),
                Some(("keys", names)) => keys.extend(names.split(' ').map(str::to_owned)),
                Some(("needs", names)) => traits.extend(names.split(' ').map(str::to_owned)),
                _ => {
                    let mut step = Step::parse(number, line).map_err(|cause| format!("line {number}: {cause}"))?;
                    if step.is_peers {
                        peers_handles.extend(step.arguments.iter().take_while(|word| !word.contains('=')).cloned());
                    } else if CALLS.contains(&step.verb.as_str()) {
                        step.is_peers = step.arguments.first().is_some_and(|handle| peers_handles.contains(handle));
                    }
                    steps.push(step);
                }
            }
        }
        Ok(Self { name: name.to_owned(), title, rows, keys, traits, steps })
    }

    pub fn needs(&self) -> BTreeSet<String> {
        let required = self.steps.iter().filter(|step| !step.is_optional);
        required.flat_map(Step::needs).chain(self.traits.iter().cloned()).collect()
    }

    pub fn mentions(&self, part: &str) -> bool {
        self.steps.iter().any(|step| step.text.contains(part))
    }

    /// Whether it ends or pauses the host's process, which other scenarios then cannot share.
    pub fn needs_own_runner(&self) -> bool {
        self.steps.iter().any(|step| step.verb == "host" && ["ends", "pauses"].contains(&step.arguments[0].as_str()))
    }
}

//! One host's play of one scenario.

use crate::events::{Pattern, Variables};
use crate::host::Host;
use crate::runner::{Runner, SharedRunner, Task};
use crate::scenario::{CALLS, Scenario, Step};
use crate::{Result, config, judge, messages};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicI32, Ordering};
use std::time::{Duration, Instant};
use support::lossy_relay::Relay;
use support::{Operator, PATIENCE, Site, json};

/// Between the tries of a step that is repeated.
const PAUSE: Duration = Duration::from_millis(20);
/// Enough, as a rule, for a call in the background to have begun its wait. No step passes or fails by it.
const MOMENT: Duration = Duration::from_millis(200);
/// Far more than any runner has of its own, and far fewer than the sends that a scenario has in flight.
const MANY_THREADS: usize = 1000;

fn unique_number() -> i32 {
    static NEXT: AtomicI32 = AtomicI32::new(2000);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

#[derive(Clone)]
struct Handle {
    name: String,
    number: i32,
    is_peers: bool,
    is_source: bool,
    is_open: bool,
}

/// Whether a task is the peer's, and its name.
type TaskName = (bool, String);

pub struct Play<'a> {
    host: &'a Host,
    peer: &'a Host,
    runner: Arc<Runner>,
    peers_runner: Arc<Runner>,
    tasks: BTreeMap<TaskName, Task>,
    /// The step that each task in the background has yet to answer.
    pending: BTreeMap<String, Step>,
    handles: Vec<Handle>,
    pub variables: Variables,
    stream_id: i32,
    relay: Option<Relay>,
    has_ended: bool,
    transcript: Vec<String>,
    _site: Option<Site>,
}

impl<'a> Play<'a> {
    pub fn new(scenario: &Scenario, host: &SharedRunner<'a>, peer: &SharedRunner<'a>) -> Self {
        let stream_id = unique_number();
        let relay = scenario.mentions("$relay").then(Relay::start);
        let site = scenario.mentions("$empty_directory").then(Site::new);
        let mut variables = Variables::new();
        let mut set = |name: &str, value| _ = variables.insert(name.to_owned(), value);
        set("stream", stream_id.to_string());
        set("other_stream", unique_number().to_string());
        if scenario.mentions("$udp") {
            set("udp", support::udp());
        }
        if scenario.mentions("$port") {
            set("port", support::endpoint());
        }
        if let Some(relay) = &relay {
            set("relay_entrance", relay.entrance.clone());
            set("relay_exit", relay.exit.clone());
        }
        if let Some(site) = &site {
            set("empty_directory", site.directory().to_str().unwrap().to_owned());
        }
        Self {
            host: host.host,
            peer: peer.host,
            runner: if scenario.needs_own_runner() { Runner::start(host.host) } else { host.get() },
            peers_runner: peer.get(),
            tasks: BTreeMap::new(),
            pending: BTreeMap::new(),
            handles: Vec::new(),
            variables,
            stream_id,
            relay,
            has_ended: false,
            transcript: Vec::new(),
            _site: site,
        }
    }

    pub fn play(&mut self, step: &Step) -> Result {
        if self.host.passes_over(step) {
            return Ok(());
        }
        let played = self.resolve(step).and_then(|step| match &step.until {
            Some(task) => self.repeat_until_answered(task, &step),
            None if step.is_repeated => self.repeat_until_passed(&step),
            None => self.play_once(&step),
        });
        played.map_err(|cause| format!("line {}: {}\n    {cause:.600}", step.line_number, step.text))
    }

    fn repeat_until_passed(&mut self, step: &Step) -> Result {
        let (name, start) = ((step.is_peers, step.task.clone()), Instant::now());
        loop {
            match self.play_once(step) {
                Err(_) if start.elapsed() < PATIENCE && !self.task(&name)?.is_busy => std::thread::sleep(PAUSE),
                result => return result,
            }
        }
    }

    fn repeat_until_answered(&mut self, task: &str, step: &Step) -> Result {
        let (name, start) = ((self.pending[task].is_peers, task.to_owned()), Instant::now());
        while !self.task(&name)?.listen(None, PAUSE)? {
            if start.elapsed() > PATIENCE {
                return Err(format!("the call of {task} goes on"));
            }
            self.play_once(step)?;
        }
        self.join(task)
    }

    /// Replaces the step's variables.
    fn resolve(&self, step: &Step) -> Result<Step> {
        let mut step = step.clone();
        for word in step.arguments.iter_mut().chain(&mut step.gives) {
            let mut parts = word.split('$');
            let mut resolved = parts.next().unwrap().to_owned();
            for part in parts {
                let end = part.find(|letter: char| !letter.is_ascii_lowercase() && letter != '_').unwrap_or(part.len());
                resolved += self.variables.get(&part[..end]).ok_or_else(|| format!("${part} is not set"))?;
                resolved += &part[end..];
            }
            *word = resolved;
        }
        Ok(step)
    }

    fn play_once(&mut self, step: &Step) -> Result {
        if step.opens().is_some() || CALLS.contains(&step.verb.as_str()) {
            let command = self.command(step);
            self.tell((step.is_peers, step.task.clone()), &command)?;
            if step.is_in_background {
                self.pending.insert(step.task.clone(), step.clone());
                return Ok(());
            }
            return self.judge(step);
        }
        let arguments = Vec::from_iter(step.arguments.iter().map(String::as_str));
        match (step.verb.as_str(), &arguments[..]) {
            ("join", tasks) => tasks.iter().try_for_each(|task| self.join(task))?,
            ("cancel", [task]) => self.cancel(task, step)?,
            ("started", [task]) => self.await_started(task)?,
            ("wait", ["a", "moment"]) => std::thread::sleep(MOMENT),
            ("host", words) => self.act_on_host(words)?,
            ("relay", ["loses", "all"]) => self.relay.as_ref().unwrap().lose(100),
            ("relay", ["loses", "long", "packets"]) => self.relay.as_ref().unwrap().lose_long_packets(),
            ("relay", ["loses", "nothing"]) => self.relay.as_ref().unwrap().lose(0),
            ("operator", ["deletes", directory]) => std::fs::remove_dir_all(directory).unwrap(),
            ("operator", words) => self.act_as_operator(words),
            _ => panic!("no step is {:?}", step.text),
        }
        Ok(())
    }

    fn act_on_host(&mut self, words: &[&str]) -> Result {
        match words {
            ["pauses"] => self.runner.signal(libc::SIGSTOP),
            ["goes", "on"] => self.runner.signal(libc::SIGCONT),
            ["ends"] => {
                self.has_ended = true;
                self.runner.end_input();
            }
            ["has", "exited"] => self.runner.await_exit()?,
            ["has", "few", "threads"] => {
                let count = self.runner.thread_count();
                if count >= MANY_THREADS {
                    return Err(format!("it has {count} threads"));
                }
            }
            _ => panic!("no host can do {words:?}"),
        }
        Ok(())
    }

    fn act_as_operator(&self, words: &[&str]) {
        let operator =
            Operator::of(&json!({"aeronDirectoryName": self.variables["driver"], "streamId": self.stream_id}));
        let last = operator.await_stopped();
        match words {
            ["sees", "the", "recording", "stop"] => {}
            ["purges", "up", "to", position] => operator.purge_segments(last.id, position.parse().unwrap()),
            _ => panic!("no operator can do {words:?}"),
        }
    }

    /// The protocol's line for a step.
    fn command(&mut self, step: &Step) -> String {
        if let Some(kind) = step.opens() {
            return self.open(step, kind);
        }
        let (name, rest) = step.arguments.split_first().expect("a step names its handle");
        let handle = self.handles.iter_mut().rfind(|handle| handle.name == *name).expect("an open handle");
        handle.is_open &= step.verb != "close";
        let timeout = |at: usize| rest.get(at).cloned().unwrap_or_else(|| PATIENCE.as_millis().to_string());
        let words = match step.verb.as_str() {
            "throw" => vec![Pattern::parse(&step.gives).end()],
            "read" if step.fails.is_empty() => vec![Pattern::parse(&step.gives).end()],
            // No second one ever comes, so only the failure ends this loop.
            "read" => vec!["REPLAY_ENDED 2".to_owned()],
            "poll" | "connected" | "flush" => vec![timeout(0)],
            "await" => vec![rest[0].clone(), timeout(1)],
            _ => rest.iter().flat_map(|word| messages::parse(word)).map(|message| message.to_string()).collect(),
        };
        [vec![step.verb.clone(), handle.number.to_string()], words].concat().join(" ")
    }

    fn open(&mut self, step: &Step, kind: &str) -> String {
        let mut words = vec![kind.to_owned()];
        let roles: &[&str] = if kind == "cluster" { &["sink", "source"] } else { &[kind] };
        for (index, role) in roles.iter().enumerate() {
            let name = step.arguments.get(index).cloned().unwrap_or_default();
            let (number, is_source, is_open) = (unique_number(), *role == "source", step.fails.is_empty());
            self.handles.push(Handle { name, number, is_peers: step.is_peers, is_source, is_open });
            words.push(number.to_string());
        }
        let mut config = config::defaults(kind, &self.variables["driver"], self.stream_id);
        config::apply(&mut config, &step.arguments);
        config::be_patient_with_archives(kind, &mut config);
        words.push(config::words(&config));
        words.join(" ")
    }

    fn task(&mut self, name: &TaskName) -> Result<&mut Task> {
        if !self.tasks.contains_key(name) {
            let runner = if name.0 { &self.peers_runner } else { &self.runner };
            self.tasks.insert(name.clone(), runner.new_task()?);
        }
        Ok(self.tasks.get_mut(name).unwrap())
    }

    fn note(&mut self, (is_peers, task): &TaskName, direction: char, line: &str) {
        // The JSON of a configuration says nothing that its other words do not.
        let words = line.split(' ').filter(|word| !word.starts_with('{')).take(60);
        let line = Vec::from_iter(words.map(|word| format!("{word:.64}"))).join(" ");
        self.transcript.push(format!("{}{task} {direction} {line:.500}", if *is_peers { "peer " } else { "" }));
    }

    fn tell(&mut self, task: TaskName, command: &str) -> Result {
        self.note(&task, '>', command);
        self.task(&task)?.tell(command)
    }

    /// Waits for the answer to a step, and judges it.
    fn judge(&mut self, step: &Step) -> Result {
        let name = (step.is_peers, step.task.clone());
        let task = self.task(&name)?;
        let reply = task.reply();
        let heard = reply.as_ref().map_or(&task.heard, |reply| &reply.notes);
        let (count, last_heard) = (heard.len(), heard[heard.len().saturating_sub(8)..].to_vec());
        if count > last_heard.len() {
            self.note(&name, '<', &format!("({} more)", count - last_heard.len()));
        }
        last_heard.iter().for_each(|line| self.note(&name, '<', line));
        let reply = reply?;
        match &reply.answer {
            Ok(words) => self.note(&name, '<', &format!("ok {words}")),
            Err((status, text)) => self.note(&name, '<', &format!("error {status} {text}")),
        }
        judge::judge(step, &reply, if step.is_peers { self.peer } else { self.host }, &mut self.variables)
    }

    fn join(&mut self, task: &str) -> Result {
        let step = self.pending.remove(task).expect("a task that is joined is in the background");
        self.judge(&step).map_err(|cause| format!("{}\n    {cause}", step.text))
    }

    fn await_started(&mut self, task: &str) -> Result {
        let has_started = self.task(&(false, task.to_owned()))?.listen(Some("started"), PATIENCE)?;
        if has_started { Ok(()) } else { Err("its sends did not all start".to_owned()) }
    }

    fn cancel(&mut self, task: &str, step: &Step) -> Result {
        let number = self.task(&(false, task.to_owned()))?.number;
        self.tell((false, step.task.clone()), &format!("cancel {number}"))?;
        self.judge(step)
    }

    /// Closes what is still open, sources first, so that no sink waits for one. A close may report a loss, but must return.
    pub fn close_all(&mut self) -> Result {
        let mut handles = std::mem::take(&mut self.handles);
        handles.retain(|handle| handle.is_open && (handle.is_peers || !self.has_ended));
        handles.sort_by_key(|handle| !handle.is_source);
        for handle in handles {
            let name = (handle.is_peers, "main".to_owned());
            self.tell(name.clone(), &format!("close {}", handle.number))?;
            match self.task(&name)?.reply().map(|reply| reply.answer) {
                Ok(Err((status, cause))) if status == "BUG" => return Err(format!("closing {}: {cause}", handle.name)),
                Err(cause) => return Err(format!("closing {}: {cause}", handle.name)),
                Ok(_) => {}
            }
        }
        Ok(())
    }

    /// After a failure, closes what can be closed with no risk of another long wait.
    pub fn abandon(&mut self) {
        if !self.tasks.values().any(|task| task.is_busy) {
            _ = self.close_all();
        }
    }

    /// The last of what was said, and of the runner's log.
    pub fn story(&self, count: usize) -> String {
        let said = self.transcript[self.transcript.len().saturating_sub(count)..].iter().cloned();
        let logged = self.runner.log_tail(count / 3).into_iter().map(|line| format!("log: {line}"));
        said.chain(logged).map(|line| format!("      {line}\n")).collect()
    }
}

//! A command's settings: its flags, over a file, over the library's defaults.

pub mod address;
pub mod digits;
mod file;
mod json;
mod keys;
mod yaml;

pub use file::Entry;
pub use keys::{Object, Role, parse};

use crate::failure::{Exit, Result};
use clap::{ArgMatches, Args, Command, FromArgMatches, ValueHint};
use keys::Key;
use serde_json::Value;
use std::marker::PhantomData;
use std::path::{Path, PathBuf};

/// Which configuration keys a command takes.
pub trait Scope {
    /// The handle that the command opens. With None it reads a source's keys, and any file suits it.
    const ROLE: Option<Role> = None;

    fn takes(_key: &str) -> bool {
        true
    }

    fn role() -> Role {
        Self::ROLE.unwrap_or(Role::Source)
    }
}

/// A flag for each key of the scope.
pub struct Flags<S> {
    given: Vec<(Key, Value)>,
    scope: PhantomData<S>,
}

impl<S: Scope> Flags<S> {
    fn keys() -> impl Iterator<Item = Key> {
        S::role().keys().into_iter().filter(|key| S::takes(key.root()))
    }

    pub fn over(&self, mut values: Object) -> Object {
        // `--launch-embedded-driver false` joins the driver of a running host, so the file's settings for that driver
        // and its Archive do not apply.
        let is_off = |name| self.given.iter().any(|(key, value)| key.root() == name && *value == false);
        if is_off("launchEmbeddedDriver") || is_off("launchEmbeddedArchive") {
            values.remove("launchEmbeddedArchive");
            values.remove("archiveDirectoryName");
        }
        if is_off("launchEmbeddedDriver")
            || (is_off("launchEmbeddedArchive") && !values.contains_key("launchEmbeddedDriver"))
        {
            values.remove("driver");
        }
        self.given.iter().for_each(|(key, value)| key.set(&mut values, value.clone()));
        values
    }
}

impl<S: Scope> Args for Flags<S> {
    fn augment_args(command: Command) -> Command {
        let mut keys: Vec<_> = Self::keys().map(|key| key.argument()).collect();
        keys.sort_by_key(|argument| argument.get_help_heading().map(str::to_owned));
        command.args(keys)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl<S: Scope> FromArgMatches for Flags<S> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = Self::keys().filter_map(|key| {
            let mut values = matches.get_many::<Value>(&key.flag())?.cloned();
            Some((key, if key.is_list() { values.collect() } else { values.next_back()? }))
        });
        Ok(Self { given: given.collect(), scope: PhantomData })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

#[derive(Args)]
pub struct Pick {
    /// Use this feed of a Mongoose file
    #[arg(long, value_name = "NAME", requires = "config", conflicts_with = "sink")]
    feed: Option<String>,
    /// Use this sink of a Mongoose file
    #[arg(long, value_name = "NAME", requires = "config")]
    sink: Option<String>,
}

impl Pick {
    /// The entry of the file that was named, or else all of them.
    pub fn read(&self, path: &Path) -> Result<Vec<Entry>> {
        let entries = file::read(path).map_err(|failure| failure.within(path.display()))?;
        let (role, name) = match (&self.feed, &self.sink) {
            (Some(name), _) => (Role::Source, name),
            (_, Some(name)) => (Role::Sink, name),
            _ => return Ok(entries),
        };
        let is_named = |entry: &&Entry| entry.listed_as == Some(role) && entry.name.as_ref() == Some(name);
        let named: Vec<_> = entries.iter().filter(is_named).cloned().collect();
        let cause = match named.len() {
            1 => return Ok(named),
            _ if entries[0].name.is_none() => "it is not a Mongoose file, so leave out --feed and --sink".to_owned(),
            0 => format!("it has no Aeron {} named {name:?}: {}", noun(role), choices(&entries)),
            count => format!("it has {count} {}s named {name:?}: give each a name of its own", noun(role)),
        };
        Err(Exit::Usage.because(cause).within(path.display()))
    }

    fn is_given(&self) -> bool {
        self.feed.is_some() || self.sink.is_some()
    }
}

fn noun(role: Role) -> &'static str {
    if role == Role::Source { "feed" } else { "sink" }
}

fn choices(entries: &[Entry]) -> String {
    let flag = |entry: &Entry| Some(format!("--{} {:?}", noun(entry.listed_as?), entry.name.as_ref()?));
    format!("choose {}", entries.iter().filter_map(flag).collect::<Vec<_>>().join(" or "))
}

#[derive(Args)]
pub struct Settings<S: Scope> {
    /// Read the keys from a JSON, YAML or Mongoose file. Flags override it
    #[arg(long, short, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    #[command(flatten)]
    pick: Pick,
    #[command(flatten)]
    flags: Flags<S>,
}

impl<S: Scope> Settings<S> {
    pub fn values(&self) -> Result<Object> {
        self.values_by(Self::usable_keys)
    }

    /// For a command that takes every stream unless one is named. A file that is clearly a source's or a
    /// sink's names that handle's stream, even where it leaves that to the defaults. The keys in `also` are kept, though
    /// the command does not take them.
    pub fn values_naming_stream(&self, also: &[&str]) -> Result<Object> {
        self.values_by(|entry| {
            let mut values = Self::usable_keys(entry);
            let is_handles = entry.role.is_some() || values.len() < entry.values.len();
            let all = entry.values.clone().into_iter().chain(entry.plugin_values.clone());
            values.extend(all.filter(|(key, _)| also.contains(&key.as_str())));
            for key in ["channel", "streamId"].into_iter().filter(|_| is_handles) {
                values.entry(key).or_insert_with(|| S::role().schema()["properties"][key]["default"].clone());
            }
            values
        })
    }

    fn values_by(&self, keys_of: impl Fn(&Entry) -> Object) -> Result<Object> {
        let from_file = self.config.as_deref().map(|path| self.read(path, keys_of)).transpose()?;
        Ok(self.flags.over(from_file.unwrap_or_default()))
    }

    fn read(&self, path: &Path, keys_of: impl Fn(&Entry) -> Object) -> Result<Object> {
        let entries = self.pick.read(path)?;
        let is_candidate =
            |entry: &&Entry| self.pick.is_given() || entry.name.is_none() || S::ROLE.is_none() || entry.role == S::ROLE;
        let is_cluster = |role| role == Some(Role::Cluster);
        // A plain file's role is a guess, unless it has a Cluster's keys.
        let is_known = |entry: &Entry| entry.name.is_some() || is_cluster(entry.role);
        let is_unfit = |entry: &Entry| is_known(entry) && is_cluster(entry.role) != is_cluster(S::ROLE);
        if S::ROLE.is_some() && entries.iter().filter(is_candidate).any(is_unfit) {
            let cause = "a Cluster session's keys are for `aconn cluster`, and it takes no others";
            return Err(Exit::Usage.because(cause).within(path.display()));
        }
        let mut candidates: Vec<_> = entries.iter().filter(is_candidate).map(keys_of).collect();
        candidates.dedup();
        match <[Object; 1]>::try_from(candidates) {
            Ok([values]) => Ok(values),
            Err(_) => Err(Exit::Usage.because(choices(&entries)).within(path.display())),
        }
    }

    /// Leaves out the valid keys that this command has no use for. Unknown ones stay, for the parser to refuse.
    fn usable_keys(entry: &Entry) -> Object {
        let role = entry.role.filter(|_| S::role() != Role::Cluster).unwrap_or(S::role());
        let is_valid = |key: &str| role.has(key);
        let mut values = entry.values.clone();
        values.retain(|key, _| !is_valid(key) || (S::role().has(key) && S::takes(key)));
        values
    }
}

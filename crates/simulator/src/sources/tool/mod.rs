//! `aconn purge` and `aconn replicate`: the real plans, carried out on the model Archives as the tool does, and judged.

mod purge;
mod replicate;

use super::consumer::Consumer;
use super::faults::ToolFault;
use super::options::{self, STREAM_ID};
use crate::framework::{Actor, Fault, Setup, World};
use crate::site::{MAIN, Site};
use aconn_archives::Scope;
use purge::{Limit, Purge};
use std::rc::Rc;

pub struct Tool {
    actor: Rc<Actor>,
    channel: &'static str,
    /// How many requests the next command makes before it is killed.
    requests_left: usize,
}

impl Tool {
    pub fn new(world: &Rc<World>, setup: &Setup) -> Self {
        Self { actor: world.actor("tool", MAIN), channel: options::channel(setup), requests_left: usize::MAX }
    }

    /// None if it cannot be run as things stand.
    pub fn run(&mut self, kind: ToolFault, fault: &Fault, site: &mut Site, consumers: &[Consumer]) -> Option<()> {
        let requests = std::mem::replace(&mut self.requests_left, usize::MAX);
        if kind == ToolFault::KillTool {
            self.requests_left = fault.amount as usize;
            return Some(());
        }
        let (victim, others) = fault.victim.split_once(':').unwrap_or((&fault.victim, ""));
        let archive = site.archive_index(victim)?;
        let other = others.split(',').find_map(|name| site.archive_index(name)).filter(|&other| other != archive);
        for index in other.into_iter().chain([archive]) {
            site.reach_archive(index)?;
        }
        let limit = match kind {
            ToolFault::Retention => Limit::Oldest(fault.amount as usize + 1),
            ToolFault::RetentionBySize => Limit::Percent(fault.amount),
            _ => {
                let again = kind == ToolFault::ReplicateAgain;
                replicate::run(&self.actor, site, [other?, archive], again, requests);
                return Some(());
            }
        };
        let is_given = |it: &&Consumer| others.split(',').any(|name| name == it.options.name);
        let consumers = consumers.iter().filter(is_given).filter(|it| it.options.archives.contains(&archive));
        let consumers = consumers.filter(|it| it.checkpoint.is_some()).collect();
        let scope = Scope::of_channel(&self.channel.parse().expect("it is a channel"), STREAM_ID);
        Purge { actor: &self.actor, archive, limit, scope, consumers, standby: other }.run(site, requests)
    }
}

//! A host of the sequencer with one handle: its driver, its process, and what befalls them.

use super::model::{HostIndex, ingress_endpoints};
use crate::framework::{Actor, Fault, Millis, World, require};
use crate::process::Life;
use crate::sinks::host::HostFault;
use crate::sinks::play::HOSTS_START;
use crate::site::Site;
use aconn_base::error::{Error, Status};
use serde_json::{Value, json};
use std::rc::Rc;

/// What has happened this long before a create can still hold it up: a dead leader's streams last for ten seconds.
const AFTERMATH: Millis = 12_000;

pub struct Client<H> {
    pub actor: Rc<Actor>,
    pub host: HostIndex,
    pub life: Life<H>,
    /// When its present life began.
    pub started_at: Millis,
}

impl<H> Client<H> {
    /// Its host has the same name.
    pub fn new(world: &Rc<World>, site: &mut Site, name: &str) -> Self {
        let host = site.add_host(name);
        Self { actor: world.actor(&format!("{name}'s host"), name), host, life: Life::Down(HOSTS_START), started_at: 0 }
    }

    /// `answer_key` is that of the channel on which members answer.
    pub fn config(&self, answer_key: &str) -> Value {
        let answers = format!("aeron:udp?endpoint=10.0.1.{}:8000", self.host);
        json!({"aeronDirectoryName": "memory", "sequencer": ingress_endpoints(), answer_key: answers})
    }

    /// Kills, pauses or stalls its process.
    pub fn suffer(&mut self, site: &mut Site, fault: &Fault) -> Option<()> {
        let (process, until) = (self.life.process()?, self.actor.now() + fault.lasts);
        match fault.kind()? {
            HostFault::Pause => process.paused_until = until,
            HostFault::Stall => process.stalled_until = until,
            HostFault::Restart => return None,
            HostFault::Kill => {
                let killed = std::mem::replace(&mut self.life, Life::Down(until));
                if let Some(driver) = &mut site.drivers[self.host].running {
                    driver.kill(killed);
                }
            }
        }
        Some(())
    }

    /// A create may fail only for want of the cluster or the driver, and only because of a fault.
    pub fn judge_refusal(&self, error: &Error) {
        self.actor.tell(format_args!("is refused: {error}"));
        let has_cause =
            self.actor.world.inflicted().iter().any(|fault| fault.span.end() + AFTERMATH >= self.started_at);
        let is_outage = matches!(error.status, Status::ClusterFailed | Status::DriverLost | Status::DriverRefused);
        require!(is_outage && has_cause, "false-failure", "{} is refused with {error}", self.actor.name);
    }
}

//! What goes wrong with drivers, Archives and clocks.

use super::archive::Catalogue;
use super::{MAIN, Site};
use crate::driver::Shortage;
use crate::framework::{Fault, Millis, fault_kinds};

fault_kinds! {
    /// The victim is an Archive, unless a kind says otherwise.
    pub enum SiteFault {
        /// These four befall `main` or `remote`. The Archives die with `main`.
        KillDriver,
        PauseDriver,
        NoCounters,
        NoSpace,
        /// A host's or an Archive's clock jumps by the amount, in milliseconds.
        StepClock,
        KillArchive,
        PauseArchive,
        /// Other hosts hold every replay.
        NoReplays,
        /// These three befall the sessions that one client has, as in `archive-0:consumer-1`, or else all sessions.
        Partition,
        /// By the amount, in milliseconds.
        LateAnswers,
        LostAnswer,
        /// It dies, and each active recording loses the amount of frames that were not synced.
        PowerCut,
        /// It dies, and starts again with an empty directory. With an amount, `aconn archive` can tell that, and its ids leap.
        Wipe,
        Backup,
        /// It dies, and starts again with its last backup, and with the leap of ids that `aconn archive` makes then.
        Restore,
        /// The same with no leap, as when `aconn archive` cannot tell, or another program runs the Archive.
        RollBack,
        StopRecording,
        /// The rest are an operator's. `archive-0:2` passes over the newest two recordings that they could befall.
        StopReplays,
        /// The amount is the percentage that is removed.
        PurgeSegments,
        /// The amount is the percentage that is removed.
        Truncate,
        /// As `Truncate`, between two frames of one message.
        CutMessage,
        Purge,
    }
}

impl Site {
    /// Records the fault in the world's history. None if it is not a `SiteFault`, or cannot happen as things stand.
    pub fn inflict(&mut self, fault: &Fault) -> Option<()> {
        use SiteFault::*;
        let (kind, until) = (fault.kind()?, self.world.now() + fault.lasts);
        let (victim, detail) = fault.victim.split_once(':').unwrap_or((&fault.victim, ""));
        match kind {
            KillDriver => self.kill_driver(victim, until)?,
            PauseDriver => self.driver(victim)?.paused_until = until,
            NoCounters => self.driver(victim)?.shortage = Some((Shortage::Counters, until)),
            NoSpace => self.driver(victim)?.shortage = Some((Shortage::Space, until)),
            StepClock => self.world.host(victim).skew.update(|skew| skew + fault.amount),
            StopRecording | StopReplays | PurgeSegments | Truncate | CutMessage | Purge => {
                self.operate(kind, self.archive_index(victim)?, detail, fault.amount)?;
            }
            _ => self.befall_archive(kind, self.archive_index(victim)?, detail, until, fault.amount)?,
        }
        self.world.record(fault);
        Some(())
    }

    pub fn archive_index(&self, name: &str) -> Option<usize> {
        self.archives.iter().position(|archive| archive.actor.name == name)
    }

    fn kill_driver(&mut self, host: &str, until: Millis) -> Option<()> {
        let index = self.host_index(host)?;
        self.drivers[index].running.take()?;
        self.drivers[index].starts_at = until;
        self.network.lose_driver(index);
        if host == MAIN {
            self.truth.lose_driver();
            self.archives.iter_mut().for_each(|archive| archive.kill(until));
        }
        Some(())
    }

    fn befall_archive(
        &mut self,
        kind: SiteFault,
        index: usize,
        client: &str,
        until: Millis,
        amount: i64,
    ) -> Option<()> {
        use SiteFault::*;
        let (archive, truth) = (&mut self.archives[index], &mut self.truth);
        match kind {
            Backup => archive.backup = Some(archive.catalogue.clone()),
            Restore => {
                archive.catalogue.restore(archive.backup.as_ref()?, truth);
                archive.catalogue.leap_ids();
            }
            RollBack => archive.catalogue.restore(archive.backup.as_ref()?, truth),
            Wipe => {
                archive.catalogue.restore(&Catalogue::new(index, &archive.actor), truth);
                if amount > 0 {
                    archive.catalogue.leap_ids();
                }
            }
            PowerCut => {
                archive.running.as_ref()?;
                let active = archive.catalogue.recordings.iter().filter(|(_, stored)| stored.recording.is_active());
                let cuts = active
                    .filter_map(|(&id, it)| Some((id, *it.frames.keys().rev().take(amount as usize).next_back()?)));
                for (id, position) in Vec::from_iter(cuts) {
                    archive.catalogue.truncate(id, position, truth);
                }
            }
            KillArchive => _ = archive.running.as_ref()?,
            PauseArchive => archive.running.as_mut()?.paused_until = until,
            NoReplays => archive.running.as_mut()?.no_replays_until = until,
            _ => {
                let sessions = archive.running.as_mut()?.sessions.values_mut();
                let mut sessions = sessions.filter(|session| client.is_empty() || session.client == client).peekable();
                sessions.peek()?;
                sessions.for_each(|session| match kind {
                    Partition => session.cut_off_until = until,
                    LateAnswers => session.lateness = (amount, until),
                    _ => session.loses_answer = true,
                });
            }
        }
        if matches!(kind, Restore | RollBack | Wipe | PowerCut | KillArchive) {
            archive.kill(until);
        }
        Some(())
    }
}

//! Makes a script from a seed. Each has one theme and few kinds of fault, so that those meet each other often.

use super::faults::{HostFault, ToolFault};
use super::options::{self, MAX_CONSUMERS};
use crate::framework::{Dice, Fault, FaultKind, Millis, Script, Setup};
use crate::site::{MAIN, REMOTE, SiteFault};

const FAULTS_PER_SCRIPT: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum Theme {
    Outages,
    /// Operators remove data from an only Archive, often behind a consumer that is down or stalled.
    Removals,
    /// Publishers come and go, while the Archive's clock is stepped.
    Crowd,
    SeveralArchives,
    Standby,
    /// Power cuts, wipes and restores.
    Disks,
    /// The same, with several Archives or a standby.
    SeveralDisks,
    /// A producer fails over to a standby, and back.
    Failover,
}

struct Generator<'a> {
    dice: &'a Dice,
    script: &'a mut Script,
    theme: Theme,
    /// That of the next fault.
    time: Millis,
}

pub fn generate(dice: &Dice, script: &mut Script) {
    use Theme::*;
    let theme = dice.among(&[
        Outages,
        Outages,
        Removals,
        Removals,
        Removals,
        Crowd,
        SeveralArchives,
        SeveralArchives,
        Standby,
        Disks,
        Standby,
        SeveralDisks,
        Failover,
    ]);
    let mut generator = Generator { dice, script, theme, time: 0 };
    generator.set_up_site();
    (0..MAX_CONSUMERS).for_each(|index| generator.set_up_consumer(index));
    generator.add_faults();
    if theme == Outages {
        generator.add_live_timeouts();
    }
}

impl Generator<'_> {
    fn setup(&self) -> &Setup {
        &self.script.setup
    }

    /// Sets a flag once in `odds` times.
    fn maybe(&mut self, key: &str, odds: i64) {
        self.script.setup.set_flag(key, self.dice.one_in(odds));
    }

    fn set_up_site(&mut self) {
        let (dice, setup) = (self.dice, &mut self.script.setup);
        let publishers = dice.among(if self.theme == Theme::Crowd { &[0, 0, 1] } else { &[1, 1, 1, 1, 2, 3] });
        setup.set("publishers", publishers);
        setup.set("messages", 4000);
        setup.set("pause", publishers.max(1) * dice.among(&[2, 8, 8, 30]));
        let is_several = self.theme == Theme::SeveralArchives || (self.theme == Theme::SeveralDisks && dice.one_in(2));
        setup.set_flag(
            "standby",
            !is_several && matches!(self.theme, Theme::Standby | Theme::SeveralDisks | Theme::Failover),
        );
        if is_several {
            setup.set("archives", dice.among(&[2, 2, 3]));
            setup.set("min-archives", dice.among(&[1, 1, 2]));
        }
        for index in 0..options::archive_count(self.setup()) {
            self.maybe(&format!("archive-{index}.one-replay"), 4);
            if dice.one_in(4) {
                self.script.setup.set(format!("archive-{index}.skew"), dice.among(&[-60_000, -300, 300, 60_000]));
            }
        }
        self.maybe("hidden-driver", 2);
        self.maybe(dice.among(&["shared", "pinned-session", "pinned-session", "pinned-term", "producer"]), 3);
        if self.theme == Theme::Failover {
            self.script.setup.remove("shared");
            self.script.setup.set_flag("producer", true);
        }
    }

    fn set_up_consumer(&mut self, index: usize) {
        let (dice, key) = (self.dice, |key: &str| format!("consumer-{index}.{key}"));
        // Positions and sessions tell a live source's publications apart for the judge, so their ids must differ.
        let modes = ["CATCH_UP", "ARCHIVE", "ARCHIVE", "LIVE"];
        let mode = if index == 0 {
            modes[0]
        } else {
            dice.among(&modes[..4 - usize::from(self.setup().flag("pinned-session"))])
        };
        self.script.setup.set(key("mode"), mode);
        for (flag, odds) in [("remote", 8), ("no-reconnect", 8), ("copy-payloads", 4)] {
            self.maybe(&key(flag), odds);
        }
        if dice.one_in(3) {
            self.script.setup.set(key("starts"), dice.pick(1..8000));
        }
        if mode == "LIVE" {
            return;
        }
        let has_several = self.setup().number("publishers", 1) > 1
            || (self.theme == Theme::Crowd && self.setup().number("publishers", 1) > 0);
        self.script.setup.set_flag(key("many"), dice.one_in(4) || (has_several && !dice.one_in(4)));
        for (flag, odds) in [
            ("token", 2),
            ("skip-missing", 2),
            ("recorded", 5),
            ("await", 2),
            ("latest", 6),
            ("first-recording", 12),
            ("picks-session", 2),
        ] {
            self.maybe(&key(flag), odds);
        }
        if dice.one_in(8) && !self.setup().flag("producer") {
            let from = dice.pick(1..300);
            self.script.setup.set(key("from"), from);
            self.script.setup.set_flag(key("filters"), from % 3 == 0);
            if dice.one_in(2) {
                self.script.setup.set(key("until"), from + dice.pick(0..600));
            }
        }
        if options::archive_count(self.setup()) > 1 && dice.one_in(if self.setup().flag("standby") { 2 } else { 3 }) {
            self.script.setup.set(key("only"), dice.pick(0..2));
        }
    }

    fn add_faults(&mut self) {
        use SiteFault::*;
        let (dice, share) = (self.dice, self.dice.pick(2..7));
        let outages = [
            KillDriver,
            PauseDriver,
            NoCounters,
            NoSpace,
            StepClock,
            KillArchive,
            PauseArchive,
            NoReplays,
            Partition,
            LateAnswers,
            LostAnswer,
            StopRecording,
            StopReplays,
        ];
        let mut site_kinds = Vec::from_iter(outages.into_iter().filter(|_| dice.one_in(share)));
        let own_kinds: &[SiteFault] = match self.theme {
            Theme::Outages => &[KillArchive, StopRecording],
            Theme::Removals => &[PurgeSegments, Truncate, CutMessage, Purge],
            Theme::Crowd => &[StepClock, Purge],
            Theme::SeveralArchives => &[KillArchive, KillArchive, StopRecording, PurgeSegments, Purge],
            Theme::Standby => &[KillArchive, Purge, PurgeSegments],
            Theme::Disks | Theme::SeveralDisks => &[PowerCut, Backup, Backup, Backup, Restore, Restore, RollBack, Wipe],
            Theme::Failover => &[KillArchive],
        };
        site_kinds.extend(own_kinds.iter().filter(|_| !dice.one_in(3)));
        let host_kinds = [HostFault::Kill, HostFault::Restart, HostFault::Pause, HostFault::Stall];
        let host_kinds =
            Vec::from_iter(host_kinds.into_iter().filter(|&kind| kind == HostFault::Restart || dice.one_in(2)));
        let (spacing, rewrites) = (dice.among(&[100, 350, 900]), self.theme == Theme::Removals && dice.one_in(3));
        // An extension gives its recording another session id, which a source that picks one no longer asks for.
        let rewrites = rewrites && !self.setup().flag("pinned-session");
        let commands = self.choose_commands();
        while self.script.faults.len() < FAULTS_PER_SCRIPT {
            self.time += dice.pick(1..2 * spacing);
            if let Some(&command) = dice.choose(&commands).filter(|_| dice.one_in(4)) {
                self.add_command(command);
                continue;
            }
            match (dice.pick(0..10), dice.choose(&site_kinds)) {
                (0, _) if rewrites => self.add_rewrite(),
                (0 | 1, _) if matches!(self.theme, Theme::Removals | Theme::Disks) => {
                    self.add_removal_behind_consumer(own_kinds)
                }
                (0 | 1, _) if self.theme == Theme::Crowd => self.add_crowd(),
                (0, _) if self.theme == Theme::Failover => self.add_producer_failover(),
                (0 | 1, _) if self.setup().flag("standby") => self.add_failover(),
                (0, _) if self.theme == Theme::SeveralArchives && dice.one_in(2) => self.add_rolling_restart(),
                (0, _) if self.theme == Theme::SeveralArchives => self.add_crowd(),
                (0, _) if self.theme == Theme::Outages && dice.one_in(4) => {
                    self.add(HostFault::Alias, dice.among(&["archive-0:sink", "archive-0:source"]), 0, 0)
                }
                (2..7, Some(&kind)) => self.add_site_fault(kind),
                _ => {
                    let victim = if dice.one_in(2) { self.any_publisher() } else { self.any_consumer() };
                    self.add(dice.among(&host_kinds), victim, dice.outage(), 0);
                }
            }
        }
    }

    /// Pauses each LIVE consumer until its driver has timed it out, so that its sessions return further on.
    fn add_live_timeouts(&mut self) {
        for consumer in (0..MAX_CONSUMERS).map(|index| format!("consumer-{index}")) {
            if self.setup().text(&format!("{consumer}.mode")) == Some("LIVE") {
                self.time = self.dice.pick(1000..9000);
                self.add(HostFault::Pause, consumer, self.dice.pick(11_000..14_000), 0);
            }
        }
        self.script.faults.sort_by_key(|fault| fault.at);
    }

    fn add(&mut self, kind: impl FaultKind, victim: impl Into<String>, lasts: Millis, amount: i64) {
        self.script.faults.push(Fault::new(self.time, kind, victim, lasts, amount));
    }

    fn any_consumer(&self) -> String {
        format!("consumer-{}", self.dice.pick(0..MAX_CONSUMERS as i64))
    }

    fn any_publisher(&self) -> String {
        format!("publisher-{}", self.dice.pick(0..self.setup().number("publishers", 1).max(1)))
    }

    fn add_site_fault(&mut self, kind: SiteFault) {
        use SiteFault::*;
        let (dice, count) = (self.dice, options::archive_count(self.setup()) as i64);
        let (index, has_remote) = (dice.pick(0..count), options::channel(self.setup()) != "aeron:ipc");
        let (archive, host) = (format!("archive-{index}"), if has_remote && dice.one_in(2) { REMOTE } else { MAIN });
        let step = dice.among(&[-60_000, -20_000, -3000, -200, 200, 3000, 60_000]);
        let client = if dice.one_in(3) { self.any_publisher() } else { self.any_consumer() };
        let recording = format!("{archive}:{}", dice.among(&[0, 0, 0, 1, 1, 2, 5]));
        match kind {
            KillDriver | PauseDriver | NoCounters | NoSpace => self.add(kind, host, dice.outage(), 0),
            StepClock => self.add(kind, if dice.one_in(4) { host } else { &archive }, 0, step),
            Wipe => self.add(kind, archive, dice.outage(), dice.pick(0..2)),
            KillArchive | PauseArchive | NoReplays | Restore | RollBack => self.add(kind, archive, dice.outage(), 0),
            Partition | LostAnswer => self.add(kind, format!("{archive}:{client}"), dice.outage(), 0),
            LateAnswers => self.add(kind, format!("{archive}:{client}"), dice.outage(), dice.pick(0..300)),
            PowerCut => self.add(kind, archive, dice.outage(), dice.pick(1..40)),
            Backup | StopRecording => self.add(kind, archive, 0, 0),
            StopReplays | Purge => self.add(kind, recording, 0, 0),
            PurgeSegments | Truncate | CutMessage => self.add(kind, recording, 0, dice.pick(0..100)),
        }
    }

    fn choose_commands(&self) -> Vec<ToolFault> {
        use ToolFault::*;
        let commands: &[ToolFault] = match self.theme {
            Theme::Outages => &[],
            Theme::Removals | Theme::Crowd | Theme::Disks => &[Retention, RetentionBySize],
            _ => &[Retention, RetentionBySize, Replicate, Replicate, Replicate, ReplicateAgain],
        };
        commands.iter().copied().filter(|_| self.dice.one_in(2)).collect()
    }

    fn add_command(&mut self, kind: ToolFault) {
        let (dice, count) = (self.dice, options::archive_count(self.setup()) as i64);
        let is_copy = matches!(kind, ToolFault::Replicate | ToolFault::ReplicateAgain);
        let index = if is_copy && self.setup().flag("standby") && !dice.one_in(3) { 1 } else { dice.pick(0..count) };
        let other = format!("archive-{}", (index + 1) % count);
        if dice.one_in(6) {
            self.add(ToolFault::KillTool, "tool", 0, dice.pick(0..4));
        }
        if is_copy {
            return self.add(kind, format!("archive-{index}:{other}"), 0, 0);
        }
        let given = ["consumer-0", "consumer-1", &other].into_iter().filter(|_| dice.one_in(2));
        let victim = format!("archive-{index}:{}", Vec::from_iter(given).join(","));
        let amount = if kind == ToolFault::Retention { dice.pick(0..3) } else { dice.among(&[0, 0, 30, 70]) };
        self.add(kind, victim.trim_end_matches(':'), 0, amount);
    }

    fn add_rolling_restart(&mut self) {
        for index in 0..options::archive_count(self.setup()) {
            let lasts = self.dice.pick(1..1500);
            self.add(SiteFault::KillArchive, format!("archive-{index}"), lasts, 0);
            self.time += lasts + self.dice.pick(500..2000);
        }
    }

    /// The Archive that takes over lacks the last values. The other returns, and may be copied from or gone back to.
    fn add_producer_failover(&mut self) {
        let (dice, last) = (self.dice, self.script.faults.iter().rfind(|it| it.victim.starts_with("publisher-0:")));
        let is_on_standby = last.is_some_and(|fault| fault.victim.ends_with('1'));
        let (from, to) = if is_on_standby { ("archive-1", "archive-0") } else { ("archive-0", "archive-1") };
        self.add(ToolFault::Replicate, format!("{to}:{from}"), 0, 0);
        self.time += dice.pick(1..1000);
        self.add(HostFault::Restart, "publisher-0", dice.pick(1..600), 0);
        self.add(HostFault::FailOver, format!("publisher-0:{to}"), 0, 0);
        self.time += dice.among(&[0, 200]);
        self.add(SiteFault::KillArchive, from, dice.outage(), 0);
    }

    /// Has every publisher close for a while, and waits until their recordings have stopped.
    fn close_publishers(&mut self, lasts: Millis) {
        for index in 0..self.setup().number("publishers", 1) {
            self.add(HostFault::Restart, format!("publisher-{index}"), lasts, 0);
        }
        self.time += self.dice.pick(150..400);
    }

    fn add_rewrite(&mut self) {
        self.close_publishers(4000);
        self.add(
            self.dice.among(&[SiteFault::Truncate, SiteFault::Truncate, SiteFault::CutMessage]),
            "archive-0",
            0,
            self.dice.pick(0..100),
        );
        self.time += self.dice.among(&[1, 50, 3000]);
        self.add(HostFault::Extend, "archive-0", self.dice.pick(10..2000), 0);
    }

    /// A consumer stops within a recording, which goes on, stops and loses data before the consumer is back.
    fn add_removal_behind_consumer(&mut self, removals: &[SiteFault]) {
        let (dice, absence) = (self.dice, self.dice.pick(500..3000));
        self.add(
            dice.among(&[HostFault::Restart, HostFault::Kill, HostFault::Stall]),
            self.any_consumer(),
            absence + 500,
            0,
        );
        self.time += absence;
        self.close_publishers(dice.pick(1..600));
        match self.theme == Theme::Removals && dice.one_in(4) {
            true => self.add_command(dice.among(&[ToolFault::Retention, ToolFault::RetentionBySize])),
            false => self.add_site_fault(dice.among(removals)),
        }
    }

    /// More publishers than a token names. A consumer then resumes after some more, which an earlier time may hide.
    fn add_crowd(&mut self) {
        let dice = self.dice;
        if self.script.faults.iter().any(|fault| fault.is(HostFault::ShortPublishers)) {
            self.add(HostFault::Restart, self.any_consumer(), dice.pick(500..2500), 0);
            self.add(SiteFault::StepClock, "archive-0", 0, dice.among(&[0, -60_000]));
            self.add(HostFault::ShortPublishers, "short", 0, dice.pick(0..4));
        } else {
            self.add(HostFault::ShortPublishers, "short", 0, dice.pick(16..22));
            self.time += 5000;
        }
    }

    fn add_failover(&mut self) {
        let consumer = self.any_consumer();
        if self.setup().flag(&format!("{consumer}.token")) {
            self.add(HostFault::Restart, &consumer, 500, 0);
            self.time += 300;
            self.add(ToolFault::Replicate, "archive-1:archive-0", 0, 0);
            self.add(HostFault::FailOver, format!("{consumer}:archive-{}", self.dice.pick(0..2)), 0, 0);
        }
    }
}

//! What the generator leaves out, for as long as an expected failure stands for it.
//!
//! Each entry has the name of a script in `scripts/failing`. Once that script is gone, the entry does nothing, and should
//! be deleted too.

use super::faults::HostFault;
use super::options::{self, MAX_CONSUMERS, Options};
use crate::framework::{Fault, FaultKind, Script, is_expected_to_fail};
use crate::site::MAIN;
use crate::site::SiteFault::*;
use aconn_base::config::Mode;

type Change = fn(&mut Script);

const ENTRIES: &[(&str, Change)] = &[
    ("a-position-skips-what-an-overlapping-recording-gains", |script| {
        if may_overlap(script) {
            // An earlier recording also grows by being copied again.
            let has_copies = has(script, Replicate);
            change_consumers(script, |it| it.mode == Mode::Archive || has_copies, "token", true);
        }
    }),
    ("a-position-fits-an-id-that-is-given-out-again", |script| {
        if has(script, Restore) || has(script, Wipe) {
            change_consumers(script, |_| true, "token", true);
        }
    }),
    ("latest-leaves-out-a-publisher-that-ran-at-the-same-time", |script| {
        if may_overlap(script) {
            change_consumers(script, |it| it.mode == Mode::Archive, "latest", false);
        }
    }),
    ("our-purge-of-whole-recordings-leaves-no-sign", |script| script.faults.retain(|fault| !fault.is(Retention))),
    ("a-clock-that-is-set-back-changes-the-order", |script| {
        if consumers(script).iter().any(|it| it.is_many || it.archives.len() > 1) {
            script.faults.retain(|fault| !is_archive_clock_step(fault) || fault.amount > 0);
        }
    }),
    ("a-purged-recording-that-is-copied-back-is-read-again", |script| {
        let victim = |fault: &Fault| fault.victim.split(':').next().map(str::to_owned);
        let filled = Vec::from_iter(script.faults.iter().filter(|fault| fault.is(Replicate)).map(victim));
        script.faults.retain(|fault| !(fault.is(Purge) || fault.is(PurgeSegments)) || !filled.contains(&victim(fault)));
    }),
    ("a-producer-that-fails-over-is-read-twice", |script| {
        // However its last values come to be missing, its next life sends them again.
        if [Truncate, CutMessage, Purge, Retention, PowerCut, Restore, Wipe].into_iter().any(|kind| has(script, kind)) {
            script.setup.remove("producer");
        }
    }),
    ("pinned-ids-are-read-twice-if-clocks-differ", |script| {
        let count = options::archive_count(&script.setup);
        let is_skewed = (0..count).any(|index| script.setup.flag(&format!("archive-{index}.skew")));
        if count > 1 && (is_skewed || script.faults.iter().any(is_archive_clock_step)) {
            script.setup.remove("pinned-term");
        }
    }),
    ("a-clock-that-is-ahead-hides-later-publishers", |script| {
        if consumers(script).iter().any(|it| it.archives.len() > 1) {
            (0..options::archive_count(&script.setup))
                .for_each(|it| script.setup.remove(&format!("archive-{it}.skew")));
            script.faults.retain(|fault| !is_archive_clock_step(fault));
        }
    }),
    ("a-copy-that-grows-behind-a-later-one-is-never-read", |script| {
        if has(script, Replicate) && may_overlap(script) {
            change_consumers(script, |_| true, "only", false);
            script.faults.retain(|fault| !fault.is(HostFault::FailOver));
        }
    }),
    ("a-gap-is-given-for-what-a-later-recording-holds", |script| {
        if script.setup.number("archives", 1) > 1 {
            change_consumers(script, |it| it.mode == Mode::CatchUp && it.host == MAIN, "only", false);
        }
    }),
    ("a-token-skips-a-recording-after-a-restore-and-a-clock-step", |script| {
        if has(script, Restore) || has(script, Wipe) {
            script.faults.retain(|fault| !is_archive_clock_step(fault) || fault.amount > 0);
        }
    }),
    ("pinned-ids-that-are-recorded-again-are-taken-for-two", |script| {
        if options::archive_count(&script.setup) > 1 {
            script.setup.remove("pinned-term");
        }
    }),
    ("a-restore-after-a-wipe-is-read-again", |script| {
        let last_restore = script.faults.iter().rfind(|fault| fault.is(Restore)).map_or(0, |fault| fault.at);
        script.faults.retain(|fault| !fault.is(Wipe) || fault.at > last_restore);
    }),
    ("a-copy-that-fills-a-hole-is-read-out-of-order", |script| {
        if has(script, Replicate) && script.setup.number("archives", 1) > 1 {
            change_consumers(script, |_| true, "only", false);
        }
    }),
    ("a-cut-message-is-reported-again-after-an-extension", |script| {
        if has(script, HostFault::Extend) {
            script.faults.retain(|fault| !fault.is(CutMessage));
        }
    }),
    ("copies-are-read-interleaved", |script| {
        if has(script, Replicate) {
            let fails_over = has(script, HostFault::FailOver);
            change_consumers(script, |it| it.archives.len() == 1 || fails_over, "many", false);
        }
    }),
];

/// One entry's change can bring about another's case, so it goes on until none has anything left to change.
pub fn leave_out(script: &mut Script) {
    let before = script.clone();
    ENTRIES.iter().filter(|(name, _)| is_expected_to_fail(name)).for_each(|(_, change)| change(script));
    if *script != before {
        leave_out(script);
    }
}

fn has(script: &Script, kind: impl FaultKind) -> bool {
    script.faults.iter().any(|fault| fault.is(kind))
}

fn consumers(script: &Script) -> Vec<Options> {
    (0..MAX_CONSUMERS).filter_map(|index| Options::of(&script.setup, index)).collect()
}

/// Turns a setting on or off for each consumer that fits.
fn change_consumers(script: &mut Script, fits: impl Fn(&Options) -> bool, key: &str, is_on: bool) {
    for consumer in consumers(script).into_iter().filter(fits) {
        script.setup.set_flag(format!("{}.{key}", consumer.name), is_on);
    }
}

/// Whether two publishers can be recorded at once. One that was killed is, until its driver has timed it out.
fn may_overlap(script: &Script) -> bool {
    let kills_publisher = |fault: &Fault| fault.is(HostFault::Kill) && fault.victim.starts_with("publisher");
    let publishers = script.setup.number("publishers", 1) + i64::from(has(script, HostFault::ShortPublishers));
    publishers > 1 || script.faults.iter().any(kills_publisher)
}

fn is_archive_clock_step(fault: &Fault) -> bool {
    fault.is(StepClock) && fault.victim.starts_with("archive")
}

//! What the handles on a driver have lost, those that are gone included, and for a while after that driver has gone too.

use super::families::Families;
use aconn_base::ids::{EpochMillis, ProcessId};
use aconn_base::metrics::Mishap;
use aconn_shm::Cnc;
use std::collections::VecDeque;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long the totals of a driver that has ended are still shown. It is longer than any interval between scrapes that
/// the alerts work with.
const MEMORY: Duration = Duration::from_secs(600);
/// The most ended drivers that are remembered. A host that keeps crashing has a new embedded driver each time.
const MAX_ENDED: usize = 64;

/// The totals of one run of a driver. Each run has series of its own, so that none ever falls.
pub struct Totals {
    identity: (ProcessId, EpochMillis),
    values: [u64; Mishap::ALL.len()],
}

impl Totals {
    pub fn read(cnc: &Cnc) -> Self {
        Self { identity: cnc.identity(), values: Mishap::ALL.map(|mishap| cnc.mishap_total(mishap)) }
    }

    pub fn add_to(&self, families: &mut Families) {
        let run = format!(r#"run="{}-{}""#, self.identity.0, self.identity.1);
        for (mishap, value) in Mishap::ALL.into_iter().zip(self.values) {
            let kind = match mishap {
                Mishap::Gap => "gap",
                Mishap::Skipped => "skipped",
                Mishap::Dropped => "dropped",
                Mishap::UnconfirmedByte => "unconfirmed_bytes",
                Mishap::Failure => {
                    let help = "The handles that have failed on this run of the media driver.";
                    families.add("driver_handle_failures_total", help, &run, value);
                    continue;
                }
            };
            let help = "What all handles have lost on this run of the media driver, closed ones included.";
            families.add("driver_handle_losses_total", help, &format!(r#"{run},kind="{kind}""#), value);
        }
    }
}

/// Follows the drivers of one directory.
#[derive(Default)]
pub struct TotalsHistory {
    /// The running driver's `cnc.dat`. The mapping can still be read once that driver has deleted its directory.
    current: Option<Cnc>,
    /// The totals of drivers that have ended, oldest first, each with when it ended.
    ended: VecDeque<(Instant, Totals)>,
}

impl TotalsHistory {
    /// Notices that a driver has ended or begun. Call it often: a deleted file takes up shared memory for as long as it
    /// is mapped.
    pub fn look(&mut self, directory: &Path) {
        let last = self.current.take_if(|cnc| !cnc.is_current()).map(|cnc| Totals::read(&cnc));
        self.ended.extend(last.filter(|totals| totals.values.iter().any(|&it| it > 0)).map(|it| (Instant::now(), it)));
        while self.ended.len() > MAX_ENDED || self.ended.front().is_some_and(|(end, _)| end.elapsed() > MEMORY) {
            self.ended.pop_front();
        }
        if self.current.is_none() {
            self.current = Cnc::open(directory).ok();
            // A directory can be moved away and back, and Prometheus refuses a scrape that has a series twice.
            let identity = self.current.as_ref().map(Cnc::identity);
            self.ended.retain(|(_, totals)| Some(totals.identity) != identity);
        }
    }

    pub fn add_to(&self, families: &mut Families) {
        self.ended.iter().for_each(|(_, totals)| totals.add_to(families));
        self.current.iter().for_each(|cnc| Totals::read(cnc).add_to(families));
    }
}

//! Makes a script that fails as short as it can be made in a bounded number of runs.

use super::Script;

const MAX_RUNS: u32 = 1500;

struct Shrinker<F> {
    best: Script,
    still_fails: F,
    runs: u32,
}

pub fn shrink(script: Script, still_fails: impl FnMut(&Script) -> bool) -> Script {
    let mut shrinker = Shrinker { best: script, still_fails, runs: 0 };
    loop {
        let before = shrinker.best.clone();
        shrinker.remove_faults();
        shrinker.simplify_setup();
        shrinker.shorten_times();
        if shrinker.best == before {
            return before;
        }
    }
}

impl<F: FnMut(&Script) -> bool> Shrinker<F> {
    /// Keeps the change if the script still fails with it.
    fn attempt(&mut self, change: impl FnOnce(&mut Script)) -> bool {
        let mut candidate = self.best.clone();
        change(&mut candidate);
        if candidate == self.best || self.runs == MAX_RUNS {
            return false;
        }
        self.runs += 1;
        let is_better = (self.still_fails)(&candidate);
        if is_better {
            self.best = candidate;
        }
        is_better
    }

    /// Tries 0, and then halves the number for as long as the script fails.
    fn reduce(&mut self, mut value: i64, set: impl Fn(&mut Script, i64)) {
        if self.attempt(|script| set(script, 0)) {
            return;
        }
        while value / 2 != 0 && self.attempt(|script| set(script, value / 2)) {
            value /= 2;
        }
    }

    /// Long stretches first, and from the end, since what follows the verdict has no part in it.
    fn remove_faults(&mut self) {
        let mut length = self.best.faults.len();
        while length > 0 {
            let mut end = self.best.faults.len();
            while end > 0 {
                let start = end.saturating_sub(length);
                self.attempt(|script| _ = script.faults.drain(start..end));
                end = start;
            }
            length /= 2;
        }
    }

    fn simplify_setup(&mut self) {
        for (key, value) in self.best.setup.0.clone() {
            if self.attempt(|script| script.setup.remove(&key)) {
                continue;
            }
            let Ok(mut number) = value.parse::<i64>() else { continue };
            // From 3 it goes to 2, and it stops at 1, so that a count of actors stays a count.
            while number.abs() > 1 && self.attempt(|script| script.setup.set(&key, number - number / 2)) {
                number -= number / 2;
            }
        }
    }

    fn shorten_times(&mut self) {
        for index in 0..self.best.faults.len() {
            let fault = self.best.faults[index].clone();
            self.reduce(fault.lasts, |script, lasts| script.faults[index].lasts = lasts);
            self.reduce(fault.amount, |script, amount| script.faults[index].amount = amount);
            let previous = index.checked_sub(1).map_or(0, |previous| self.best.faults[previous].at);
            self.reduce(fault.at - previous, |script, pause| {
                let saved = script.faults[index].at - previous - pause;
                script.faults[index..].iter_mut().for_each(|later| later.at -= saved);
            });
        }
    }
}

#[test]
fn only_what_the_failure_needs_is_left() {
    let noise = String::from_iter((1..40).map(|index| format!("at {} Pause b for 9\n", index * 100)));
    let text = format!("scenario a\nset n 64\nset other on\n{noise}at 950 Kill a for 800 by 5\nat 2950 Purge a\n");
    let fails = |script: &Script| {
        let find = |kind: &str| script.faults.iter().find(|fault| fault.kind == kind);
        let is_purged_after_kill =
            find("Kill").zip(find("Purge")).is_some_and(|(kill, purge)| kill.lasts >= 100 && purge.at >= kill.at + 500);
        is_purged_after_kill && script.setup.number("n", 0) >= 8
    };
    let shrunk = shrink(text.parse().unwrap(), fails).to_string();
    assert_eq!(shrunk, "scenario a\nseed 0\nset n 8\nat 0 Kill a for 100\nat 500 Purge a\n");
}

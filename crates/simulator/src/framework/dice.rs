//! Random numbers that depend only on a seed and on the name of whoever draws them.

use super::Millis;
use std::cell::RefCell;
use std::ops::Range;

pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64, name: &str) -> Self {
        let mix = |state: u64, byte: u8| fastrand::Rng::with_seed(state ^ u64::from(byte)).u64(..);
        let state = name.bytes().fold(fastrand::Rng::with_seed(seed).u64(..), mix);
        Self(fastrand::Rng::with_seed(state).into())
    }

    pub fn any(&self) -> u64 {
        self.0.borrow_mut().u64(..)
    }

    pub fn pick(&self, range: Range<i64>) -> i64 {
        self.0.borrow_mut().i64(range)
    }

    pub fn one_in(&self, count: i64) -> bool {
        self.pick(0..count) == 0
    }

    /// None if there is nothing to choose from.
    pub fn choose<T>(&self, items: impl IntoIterator<Item = T>) -> Option<T> {
        self.0.borrow_mut().choice(Vec::from_iter(items))
    }

    pub fn among<T: Copy>(&self, items: &[T]) -> T {
        items[self.pick(0..items.len() as i64) as usize]
    }

    /// How long an outage lasts. Most are short, and a few outlast every timeout.
    pub fn outage(&self) -> Millis {
        self.pick(1..self.among(&[20, 100, 100, 400, 400, 1500, 1500, 4000, 4000, 20_000]))
    }
}

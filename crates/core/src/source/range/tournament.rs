//! Merges the next few values of many lanes with no branch that depends on them. Where publishers take turns at random, a
//! processor would guess such a branch wrongly at most messages.

use aconn_base::memory;

/// The most messages that one round orders.
pub(in crate::source) const MOST_PLAYED: usize = 1024;
/// The low bits of a key hold its lane's place, which decides between equal values.
const PLACE_BITS: u32 = 8;
/// The key after a lane's last, if its next value is unknown. It wins, and ends the round.
const UNKNOWN: u64 = 0;
/// The same if its next message is known to come after all of this round's.
const LATER: u64 = u64::MAX;

#[derive(Default)]
pub(in crate::source) struct Tournament {
    /// No value of this round is lower.
    base: i64,
    /// Each lane has this many of `keys` and of `ranks`.
    stride: usize,
    keys: Vec<u64>,
    /// For each key that has won, how many won before it.
    ranks: Vec<u16>,
    /// For each lane, the index of its next key.
    next: Vec<usize>,
    /// A binary tree with its root at 1. The leaves are the lanes' next keys, and any other node is its lower child.
    tree: Vec<u64>,
}

/// Takes one lane's values, in order.
pub(in crate::source) struct Entrant<'a> {
    keys: &'a mut [u64],
    count: usize,
    base: i64,
    place: u64,
    /// The highest value that may be delivered now.
    ceiling: i64,
}

impl Entrant<'_> {
    /// How many values it takes at most.
    pub fn room(&self) -> usize {
        self.keys.len() - 1
    }

    /// False if this value and all after it must wait for another round.
    #[inline(always)]
    pub fn add(&mut self, value: i64) -> bool {
        let is_due = value <= self.ceiling;
        let key = (value.wrapping_sub(self.base) as u64).wrapping_add(1) << PLACE_BITS | self.place;
        self.keys[self.count] = if is_due { key } else { LATER };
        self.count += 1;
        is_due
    }
}

impl Tournament {
    /// Begins a round that orders up to `wanted` messages. False if there is no memory.
    pub fn begin(&mut self, lanes: usize, wanted: usize, base: i64) -> bool {
        debug_assert!((1..=1 << PLACE_BITS).contains(&lanes) && wanted <= MOST_PLAYED);
        // Some lanes have more than their share.
        (self.base, self.stride) = (base, 3 * wanted / (2 * lanes) + 4);
        refill(&mut self.keys, lanes * self.stride, UNKNOWN)
            && refill(&mut self.ranks, lanes * self.stride, 0)
            && refill(&mut self.next, lanes, 0)
            && refill(&mut self.tree, 2 * lanes.next_power_of_two(), LATER)
    }

    /// Of two equal values, that of the lower `place` wins.
    pub fn enter(&mut self, place: usize, ceiling: i64) -> Entrant<'_> {
        let highest_with_key = self.base.saturating_add(i64::MAX >> PLACE_BITS);
        let keys = &mut self.keys[place * self.stride..][..self.stride];
        Entrant { keys, count: 0, base: self.base, place: place as u64, ceiling: ceiling.min(highest_with_key) }
    }

    /// Gives how many have won, which is at most `wanted`.
    pub fn play(&mut self, wanted: usize) -> usize {
        let (keys, ranks, next, tree) = (&self.keys[..], &mut self.ranks[..], &mut self.next[..], &mut self.tree[..]);
        let leaves = tree.len() / 2;
        for (place, next) in next.iter_mut().enumerate() {
            *next = place * self.stride;
            tree[leaves + place] = keys[*next];
        }
        (1..leaves).rev().for_each(|node| tree[node] = tree[2 * node].min(tree[2 * node + 1]));
        let (mut winner, mut count) = (tree[1], 0);
        while count < wanted && winner != UNKNOWN && winner != LATER {
            let place = winner as usize % (1 << PLACE_BITS);
            ranks[next[place]] = count as u16;
            next[place] += 1;
            let mut node = leaves + place;
            winner = keys[next[place]];
            while node > 1 {
                tree[node] = winner;
                (winner, node) = (winner.min(tree[node ^ 1]), node / 2);
            }
            count += 1;
        }
        count
    }

    /// Where each of a lane's winners comes among all.
    pub fn ranks(&self, place: usize) -> &[u16] {
        &self.ranks[place * self.stride..self.next[place]]
    }
}

/// False if there is no memory.
fn refill<T: Clone>(items: &mut Vec<T>, length: usize, item: T) -> bool {
    items.clear();
    let has_room = memory::reserve(items, length);
    items.resize(if has_room { length } else { 0 }, item);
    has_room
}

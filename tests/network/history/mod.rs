//! Kills, pauses and partitions the members of a sequencer, its gateways and its readers in a seeded order, and then checks
//! the history. `scripts/soak.sh` sets `ACONN_SOAK_SEED` and `ACONN_HISTORY_FAULTS`.

mod actors;
mod check;
mod faults;
mod journal;
mod system;

use crate::in_namespaces;
use faults::{FAULTS_PER_STEP, FIRST_STEPS};
use std::time::Instant;
use system::{GATEWAYS, READERS, System};

fn setting(name: &str) -> Option<usize> {
    std::env::var(name).ok().map(|value| value.parse().expect(name))
}

#[test]
fn a_sequencer_keeps_one_order_with_each_acknowledged_message_once() {
    if let Some(role) = support::isolation::role().filter(|role| !role.is_null()) {
        return serde_json::from_value::<actors::Role>(role).unwrap().act();
    }
    in_namespaces("6g", || {
        let seed = setting("ACONN_SOAK_SEED").unwrap_or(1);
        let count = setting("ACONN_HISTORY_FAULTS").map_or(FIRST_STEPS, |faults| faults.div_ceil(FAULTS_PER_STEP));
        let (mut random, began) = (fastrand::Rng::with_seed(seed as u64), Instant::now());
        let mut system = System::start();
        for (index, step) in faults::steps(&mut random, count).into_iter().enumerate() {
            eprintln!("seed {seed}, step {index}, at {:.1?}: {step:?}", began.elapsed());
            step.inflict(&mut system, &mut random);
        }
        let order = system.finish();

        let sent = Vec::from_iter(system.clients[GATEWAYS].iter().flat_map(|it| journal::read(&it.role.journal)));
        assert_eq!(check::check_order(&order, &sent), Ok(()));
        for reader in &system.clients[READERS] {
            let expected = Vec::from_iter(order.iter().copied().filter(|delivery| reader.reads(delivery)));
            assert_eq!(check::check_reader(&expected, &journal::read(&reader.role.journal)), Ok(()), "{}", reader.name);
        }
        println!(
            "{} faults in {:.0?}, and {} messages in one order",
            count * FAULTS_PER_STEP,
            began.elapsed(),
            order.len()
        );
    });
}

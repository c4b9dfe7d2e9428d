//! A member's life: its start, its elections and its end.

use support::sequencer::*;
use support::*;

#[test]
fn three_members_outlive_a_kill_a_pause_and_a_partition() {
    in_own_network(|| {
        let mut sequencer = Sequencer::start(3);
        let first = sequencer.leader();
        sequencer.snapshot();
        sequencer.kill(first);
        assert_ne!(sequencer.leader(), first);
        sequencer.restart(first);

        let second = sequencer.leader();
        sequencer.pause(second);
        assert_ne!(sequencer.leader(), second);
        sequencer.resume(second);

        let third = sequencer.leader();
        sequencer.cut_off(third);
        assert_ne!(sequencer.leader(), third);
        sequencer.heal();
        sequencer.leader();
        for id in sequencer.ids() {
            assert_eq!(sequencer.stop(id), Some(0));
            assert_mentions(&sequencer.stderr(id), &["aconn: the sequencer is ready"]);
        }
    });
}

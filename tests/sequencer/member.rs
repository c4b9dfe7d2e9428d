//! Three members: their elections, and those that they must not hold.

use crate::member_fixture::*;
use aconn_shm::{Counter, counter_type};

#[test]
fn three_members_outlive_a_kill_a_pause_and_a_partition() {
    in_own_network(|| {
        let mut sequencer = Sequencer::start(3);
        let mut sink = producer(&sequencer);
        let first = sequencer.leader();
        commit(&mut sink, 0..100);
        sequencer.snapshot();
        sequencer.kill(first);
        commit(&mut sink, 100..200);
        sequencer.restart(first);

        let second = sequencer.leader();
        sequencer.pause(second);
        commit(&mut sink, 200..300);
        sequencer.resume(second);

        // Its snapshot can never be committed, and it must not wait for that.
        let third = sequencer.leader();
        let cnc = sequencer.cnc(third).unwrap();
        let counter = |type_id| Counter::new(&cnc, cnc.counters_of(type_id).next().unwrap().id()).unwrap();
        sequencer.cut_off(third);
        counter(counter_type::CLUSTER_CONTROL_TOGGLE).set(SNAPSHOT_TOGGLE);
        commit(&mut sink, 300..400);
        sequencer.heal();
        sequencer.ids().for_each(|id| assert_eq!(kept_by(&sequencer, id), Vec::from_iter(0..400)));

        drop(sink);
        for id in sequencer.ids() {
            assert_eq!(sequencer.stop(id), Some(0));
            assert_mentions(&sequencer.stderr(id), &["aconn: the sequencer is ready"]);
            assert!(!sequencer.members[id].site.directory().exists());
        }
    });
}

#[test]
fn a_member_that_has_forgotten_messages_elects_no_leader_that_lacks_them() {
    let mut sequencer = Sequencer::of(3);
    (0..2).for_each(|id| sequencer.spawn(id));
    await_said(&sequencer, 0, "waiting for member 2");
    sequencer.restart(2);
    let mut sink = producer(&sequencer);
    commit(&mut sink, 0..100);
    let [keeper, forgetful, late] = sequencer.leader_and_followers();
    let backup = sequencer.members[forgetful].site.file("backup");
    sequencer.pause(forgetful);
    copy_directory(&sequencer.directory(forgetful), &backup);
    sequencer.resume(forgetful);
    sequencer.kill(late);
    commit(&mut sink, 100..200);
    drop(sink);
    sequencer.kill(keeper);

    sequencer.wipe(forgetful);
    [forgetful, late].into_iter().for_each(|id| sequencer.spawn(id));
    await_said(&sequencer, forgetful, &format!("waiting for member {keeper}"));
    await_said(&sequencer, late, "is waiting for a leader");
    assert!(!sequencer.serves(late));

    sequencer.kill(forgetful);
    copy_directory(&backup, &sequencer.directory(forgetful));
    sequencer.spawn(forgetful);
    await_that("both to canvass", || [forgetful, late].iter().all(|&id| sequencer.figure(id, "elections") > Some(0)));
    assert_stays("the election", 5, || !sequencer.serves(forgetful) && !sequencer.serves(late));

    sequencer.restart(keeper);
    sequencer.ids().for_each(|id| assert_eq!(kept_by(&sequencer, id), Vec::from_iter(0..200)));
    // Now that it has caught up, its vote counts again.
    sequencer.kill(keeper);
    commit(&mut producer(&sequencer), 200..300);
}

#[test]
fn members_elect_a_leader_though_a_sync_takes_longer_than_a_ballot() {
    // The consensus module syncs its votes if the Archive syncs.
    let arguments = ["-Daeron.archive.file.sync.level=1", "-Daeron.cluster.election.timeout=100ms"];
    let (site, mut sequencer) = (Site::new(), Sequencer::of(3).with(&arguments));
    let source = root().join("tests/sequencer/slow_disk.c");
    start_script(&site, &format!("cc -shared -fPIC -o slow_disk.so {}", source.display())).end().ok();
    for id in sequencer.ids() {
        let mut command = sequencer.command(id);
        let stderr = fs::File::create(sequencer.members[id].site.file("member.err")).unwrap();
        command.env("LD_PRELOAD", site.file("slow_disk.so")).stderr(stderr);
        sequencer.members[id].process = Some(Process::spawn(&mut command));
    }
    sequencer.ids().for_each(|id| sequencer.await_serving(id));
    commit(&mut producer(&sequencer), 0..10);
}

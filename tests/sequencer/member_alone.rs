//! One member: its defaults, what it refuses, and why it exits.

use crate::member_fixture::*;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;

/// Runs `aconn sequencer` in the site's directory, with none of the fixture's flags.
fn start_plain(site: &Site, before: &str, arguments: &str) -> Running {
    let jar = format!("AERON_JAR={} JDK_JAVA_OPTIONS=-XX:TieredStopAtLevel=1", aeron_jar().display());
    start_script(site, &format!("{before} {jar} exec aconn sequencer {arguments}"))
}

#[track_caller]
fn assert_private(path: &Path) {
    // A log buffer can go at any time.
    let Ok(facts) = path.metadata() else { return };
    assert_eq!(facts.mode() & 0o077, 0, "{path:?}");
    fs::read_dir(path).into_iter().flatten().for_each(|entry| assert_private(&entry.unwrap().path()));
}

#[test]
fn with_no_flags_it_is_one_private_member_that_syncs_and_starts_straight_after_a_kill() {
    in_own_network(|| {
        let (site, default) = (Site::new(), Sequencer::at(["127.0.0.1:9000"]));
        let systemd = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name("systemd").unwrap()).unwrap();
        systemd.set_read_timeout(Some(PATIENCE)).unwrap();
        let first = start_plain(&site, "umask 0; NOTIFY_SOCKET=@systemd", "");
        let mut notice = [0; 7];
        systemd.recv(&mut notice).unwrap();
        assert_eq!(&notice, b"READY=1");
        assert_mentions(&first.stderr(), &["the sequencer is ready: member 0 leads", "127.0.0.1:9000"]);
        commit(&mut producer(&default), 0..100);
        assert_private(&site.file("aeron-sequencer"));
        let arguments = fs::read_to_string(format!("/proc/{}/cmdline", first.process.0.id())).unwrap();
        for part in ["archive", "archive.catalog", "cluster"] {
            assert!(arguments.contains(&format!("-Daeron.{part}.file.sync.level=1\0")), "{part}");
        }

        let refused = |arguments: &str| start_plain(&site, "", arguments).end();
        refused("--members 0=127.0.0.1:9100").fails(4, &["another is running there"]);
        refused("--dir other --members 0=127.0.0.1:8996").fails(4, &["127.0.0.1:9000", "in use"]);
        assert!(!site.file("other").exists());
        let driver = fs::read_link(site.file("aeron-sequencer/driver")).unwrap();
        drop(first);
        refused("--members 0=127.0.0.1:9100").fails(2, &["belongs to the cluster 0=127.0.0.1:9000", "--adopt"]);

        let second = start_plain(&site, "", "");
        commit(&mut producer(&default), 50..200);
        let mut source = abi::source(&archived(&default.config(), json!({})));
        assert_numbers(&read_to(&mut source, ACONN_EVENT_REPLAY_ENDED), 0..200);
        drop(source);
        second.interrupt().ok();
        assert!(!driver.exists());

        fs::remove_file(site.file("aeron-sequencer/cluster/recording.log")).unwrap();
        refused("").fails(5, &["has lost cluster/recording.log"]);
    });
}

#[test]
fn the_time_of_the_log_does_not_follow_a_clock_that_is_set_back() {
    let (site, sequencer) = (Site::new(), Sequencer::of(1));
    let source = root().join("tests/archive_command/clock_ahead.c");
    start_script(&site, &format!("cc -shared -fPIC -o ahead.so {}; touch ahead", source.display())).end().ok();
    let preload = format!("LD_PRELOAD={}", site.file("ahead.so").display());
    let arguments = format!("--members {} --aeron-dir {}", sequencer.members(), site.directory().display());
    let first = start_plain(&site, &preload, &arguments);
    let mut sink = producer(&sequencer);
    commit(&mut sink, 0..10);
    fs::remove_file(site.file("ahead")).unwrap();
    (10..30).for_each(|number| commit(&mut sink, number..number + 1));
    drop((sink, first));

    let _second = start_plain(&site, "", &arguments);
    commit(&mut producer(&sequencer), 30..40);
    let seen = read_to(&mut abi::source(&archived(&sequencer.config(), json!({}))), ACONN_EVENT_REPLAY_ENDED);
    assert_numbers(&seen, 0..40);
    assert!(messages(&seen).is_sorted_by_key(|message| message.value));
}

#[test]
fn a_sink_for_which_there_is_no_shared_memory_is_refused_and_the_others_go_on() {
    isolation::in_own_process(&["unshare", "--map-root-user", "--mount"], || {
        let mut sequencer = Sequencer::of(1);
        let (site, driver) = (Site::new(), sequencer.members[0].site.directory());
        let memory = driver.parent().unwrap().display();
        // That is room for the driver, the log and one sink.
        start_script(&site, &format!("mount -t tmpfs -o size=80m,mode=700 tmpfs {memory}")).end().ok();
        sequencer.restart(0);
        let mut sink = producer(&sequencer);
        let own_driver = format!("--launch-embedded-driver --aeron-directory-name {}", site.directory().display());
        let members = sequencer.members();
        let _second =
            start(&site, &format!("pub --sequencer {members} {own_driver} --initial-buffer-capacity 1000000"));
        await_said(&sequencer, 0, "a sink was refused, since the shared memory");
        commit(&mut sink, 0..100);
        start_script(&site, &format!("umount --lazy {memory}")).end().ok();
    });
}

#[test]
fn wrong_flags_are_refused_before_anything_is_made() {
    let site = Site::new();
    let three = "--members 0=127.0.0.1:9000,1=127.0.0.1:9010,2=127.0.0.1:9020";
    for (arguments, cause) in [
        (three, "with --member"),
        (&format!("{three} --member 3"), "is not in --members"),
        (&format!("{three} --member 0 --abandon 0"), "not one of the other members"),
        (&format!("{three},3=127.0.0.1:9030,4=127.0.0.1:9040 --member 0"), "one member or three"),
        ("--member 0 --members 0=127.0.0.1:9000,1=127.0.0.1:9010", "two members"),
        ("--member 0 --members 0=127.0.0.1:9000,1=127.0.0.1:9004,2=127.0.0.1:9020", "at least 5 apart"),
        ("--member 1 --members 1=127.0.0.1:9000", "no member 0"),
        ("--members 0=0.0.0.0:9000", "names no host"),
        ("--members 127.0.0.1:9000", "ID=HOST:PORT"),
        ("--rejoin", "lists none"),
        ("--max-age 3m", "minutes or months"),
        ("-Daeron.cluster.dir=elsewhere", "give --dir"),
    ] {
        start_plain(&site, "", arguments).end().fails(2, &[cause]);
        assert!(!site.file("aeron-sequencer").exists());
    }
}

#[test]
fn a_directory_of_another_member_or_cluster_is_refused() {
    let mut sequencer = Sequencer::start(3);
    let site = Site::new();
    sequencer.kill(2);
    copy_directory(&sequencer.directory(2), &site.file("copy"));
    let members = sequencer.members();
    start_plain(&site, "", &format!("--member 1 --members {members} --dir copy"))
        .end()
        .fails(2, &["belongs to member 2", "--adopt"]);
    // With `--members` forgotten it would lead alone, and acknowledge messages that the other two never get.
    let forgotten = start_plain(&site, "", "--dir copy").end().fails(2, &[&format!("--member 2 --members {members}")]);
    assert!(!forgotten.stderr.contains("--adopt"), "{}", forgotten.stderr);
    start_plain(&site, "", "--dir copy --adopt").end().fails(2, &["number of members"]);

    // An earlier cluster at the same addresses differs only in its identity.
    fs::write(sequencer.directory(2).join("cluster/aconn.cluster"), "12345\n").unwrap();
    sequencer.spawn(2);
    assert_eq!(sequencer.await_exit(2), Some(2));
    assert_mentions(&sequencer.stderr(2), &["belongs to another cluster"]);
    assert!(!sequencer.members[2].site.directory().exists());
}

#[test]
fn it_exits_before_its_disk_is_full_and_a_lower_limit_brings_it_back() {
    isolation::in_own_process(&["unshare", "--map-root-user", "--mount"], || {
        let mut sequencer = Sequencer::of(1).with(&SHORT_SEGMENTS);
        let (site, disk) = (Site::new(), sequencer.directory(0));
        start_script(&site, &format!("mkdir {0}; mount -t tmpfs -o size=160m tmpfs {0}", disk.display())).end().ok();
        sequencer.restart(0);
        let mut sink = producer(&sequencer);
        (0..2).for_each(|index| fill_segment(&sequencer, &mut sink, index));
        drop(sink);
        let too_much = aconn_base::os::free_bytes(&disk).unwrap() - (124 << 20);
        fs::write(disk.join("filler"), vec![1; too_much as usize]).unwrap();
        assert_eq!(sequencer.await_exit(0), Some(1));
        assert_mentions(&sequencer.stderr(0), &["has stopped: the disk of", "is full", "--max-size"]);

        sequencer.spawn_with(0, &["--max-size", "1B"]);
        commit(&mut producer(&sequencer), 0..2 * PER_SHORT_SEGMENT + 1);
        assert_eq!(kept_by(&sequencer, 0).last(), Some(&(2 * PER_SHORT_SEGMENT)));

        // Its consensus module would go on writing to files that nobody could find again.
        fs::remove_dir_all(disk.join("cluster")).unwrap();
        assert_eq!(sequencer.await_exit(0), Some(1));
        assert_mentions(&sequencer.stderr(0), &["cluster have been removed"]);
        start_script(&site, &format!("umount --lazy {}", disk.display())).end().ok();
    });
}

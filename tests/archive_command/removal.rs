//! Over UDP, removing data needs the secret.

use crate::fixture::*;

const SECRET: &str = "correct horse bättery";

fn purge(site: &Site, address: &str, before: &str, arguments: &str) -> Ended {
    let purge = format!("aconn purge --archives {address} --stream-id 1001 --max-size 0 --yes {arguments}");
    let ended = start_script(site, &format!("{before} {purge}")).end();
    assert!(!ended.stderr.contains("horse") && !ended.stdout.contains("horse"));
    ended
}

fn count(site: &Site) -> usize {
    run(site, "recordings --json").json().as_array().unwrap().len()
}

#[test]
fn with_no_secret_it_removes_only_over_ipc_unless_it_is_open() {
    let (site, address) = (Site::new(), endpoint());
    let closed = site.archive(&["--udp", &address]);
    record(&site.external(), 0..10);
    purge(&site, &address, "", "").fails(4, &["has no secret", "--secret-file"]);
    purge(&site, &address, "ACONN_ARCHIVE_SECRET=horse", "").fails(4, &["has no secret"]);
    let answered_over_ipc = with(&control_at(&address), json!({"controlResponseChannel": "aeron:ipc"}));
    purge(&site, &format!("'{answered_over_ipc}'"), "", "").fails(4, &["has no secret"]);
    assert_eq!(count(&site), 1);
    // That is the stream on which purge makes a recording of its own, for a moment.
    assert_eq!(Operator::of(&stream(&site, i32::MIN)).recordings(), []);
    run(&site, "purge --max-size 0 --yes").ok();
    assert_eq!(count(&site), 0);

    closed.terminate();
    let _open = site.archive(&["--udp", &address, "--open"]);
    record(&site.external(), 0..10);
    purge(&site, &address, "", "").ok();
    assert_eq!(count(&site), 0);
}

#[test]
fn the_secret_comes_from_a_file_or_the_environment_and_is_never_shown() {
    let (site, address) = (Site::new(), endpoint());
    fs::write(site.file("saved"), format!("\u{feff}{SECRET}\r\n")).unwrap();
    fs::write(site.file("empty"), "\n").unwrap();
    let variable = format!("ACONN_ARCHIVE_SECRET='{SECRET}'");
    let from_file = (String::new(), "--secret-file saved");
    let from_environment = (format!("export {variable} LC_ALL=C;"), "");
    for (its, theirs) in [(&from_file, &from_environment), (&from_environment, &from_file)] {
        let arguments = format!("--udp {address} -Daeron.print.configuration=true {}", its.1);
        let archive = ready(start_archive_after(&site, &its.0, &arguments));
        record(&site.external(), 0..10);
        purge(&site, &address, "", "").fails(4, &["needs its secret", "ACONN_ARCHIVE_SECRET"]);
        purge(&site, &address, "ACONN_ARCHIVE_SECRET=horse", "").fails(4, &["not its secret"]);
        assert_eq!(count(&site), 1);
        purge(&site, &address, &theirs.0, theirs.1).ok();
        assert_eq!(count(&site), 0);

        let command_line = fs::read(format!("/proc/{}/cmdline", archive.process.0.id())).unwrap();
        let ended = archive.interrupt();
        let files = fs::read_dir(site.file("archive")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
        for shown in files.chain([command_line, ended.bytes, ended.stderr.into_bytes()]) {
            assert!(!String::from_utf8_lossy(&shown).contains("horse"));
        }
    }
    let refused = |arguments: &str, words: &[&str]| start_archive(&site, arguments).end().fails(2, words);
    refused(&format!("--udp {address} --secret-file empty"), &["empty", "holds no secret"]);
    refused(&format!("--udp {address} --secret-file missing"), &["missing", "No such file"]);
    refused(&format!("--udp {address} --secret-file saved --open"), &["--open"]);
}

#[test]
fn aerons_own_client_can_harm_nothing_of_others_without_the_secret() {
    // With a secret, the client ends by truncating the first recording.
    for (secret, left) in [("horse", 0..5), ("", 0..10)] {
        let (site, address) = (Site::new(), endpoint());
        // With a property in place of --udp, the port is guarded all the same.
        let control = format!("-Daeron.archive.control.channel=aeron:udp?endpoint={address}");
        let arguments = format!("{control} -Daeron.archive.control.channel.enabled=true");
        let _archive = ready(start_archive_after(&site, &format!("export ACONN_ARCHIVE_SECRET={secret}"), &arguments));
        record(&site.external(), 0..10);
        let mut sink = abi::recorder(&stream(&site, 1002));
        sink.send_and_flush(0..10);

        let mut client = java();
        client.arg(root().join("tests/archive_command/RemoteClient.java")).arg(site.directory()).arg(&address);
        assert!(Process::spawn(client.arg(secret)).wait().success());
        sink.send_and_flush(10..20);
        assert_numbers(&replay(&stream(&site, 1002)), 0..20);
        assert_numbers(&replay(&site.external()), left);
    }
}

#[test]
fn a_standby_that_has_a_secret_needs_it_to_add_to_a_copy() {
    let (site, address, primary) = (Site::new(), endpoint(), RemoteArchive::new());
    fs::write(site.file("secret"), SECRET).unwrap();
    let _standby = archive(&site, &format!("--udp {address} --secret-file secret"));
    let replicate = format!("replicate --archives {} --standby {address}", primary.address);
    let mut sink = abi::recorder(&primary.local(1001));
    sink.send_and_flush(0..10);
    run(&site, &replicate).ok();
    sink.send_and_flush(10..20);
    run(&site, &replicate).fails(4, &["needs its secret", "--secret-file"]);
    assert_numbers(&replay(&site.external()), 0..10);
    run(&site, &format!("{replicate} --secret-file secret")).ok();
    assert_numbers(&replay(&site.external()), 0..20);
}

#[test]
fn a_remote_producer_fences_its_earlier_life_with_no_secret() {
    let (site, archive) = (Site::new(), RemoteArchive::new());
    let channel = format!("aeron:udp?control={}|control-mode=dynamic", endpoint());
    let keys =
        json!({"channel": channel, "archive": archive.control(), "producerId": "orders", "closeTimeoutMillis": 0});
    let config = with(&site.embedded(), keys);
    let mut earlier = abi::recorder(&config);
    earlier.offer_value(&numbered(0, 32), 1).unwrap();
    earlier.flush(PATIENCE).unwrap();
    let mut later = abi::recorder(&config);
    later.offer_value(&numbered(1, 32), 2).unwrap();
    later.flush(PATIENCE).unwrap();
    let mut value = 2;
    wait_until("the fence", || {
        value += 1;
        earlier.offer_value(&numbered(2, 32), value) == Err(Status::Fenced)
    });
    assert_eq!(later.close(), Ok(()));
    Operator::of(&archive.local(1001)).await_stopped();
}

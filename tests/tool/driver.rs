//! The embedded driver: its environment, and its counters.

use support::run::*;

const ALONE: &str = "aconn sub --launch-embedded-driver --count 0";

fn run_with(site: &Site, variables: &str) -> Ended {
    start_script(site, &format!("{variables} exec {ALONE}")).end()
}

#[test]
fn no_variable_ends_the_host_or_writes_among_its_data() {
    let site = Site::new();
    for (variables, logged) in [
        ("AERON_EVENT_LOG=0xffff AERON_EVENT_LOG_FILENAME=missing/log", "ignores AERON_EVENT_LOG_FILENAME"),
        ("AERON_EVENT_LOG=0xffff AERON_EVENT_LOG_FILE_MAX_LENGTH=1", "ignores AERON_EVENT_LOG_FILE_MAX_LENGTH"),
        ("AERON_EVENT_LOG=NO_SUCH_EVENT,CMD_IN_ADD_SUBSCRIPTION", "unknown event code"),
        ("AERON_PRINT_CONFIGURATION=true", "Aeron: driver_timeout_ms="),
        ("AERON_SOCKET_SO_SNDBUF=plenty", "AERON_SOCKET_SO_SNDBUF=plenty is invalid"),
    ] {
        assert_eq!(run_with(&site, variables).fails(0, &[logged]).stdout, "", "{variables}");
    }
}

#[test]
fn the_event_log_goes_to_the_librarys_log() {
    let site = Site::new();
    let reader = start_script(&site, "AERON_EVENT_LOG=CMD_IN_ADD_SUBSCRIPTION exec aconn sub --launch-embedded-driver");
    reader.await_stderr("CMD_IN_ADD_SUBSCRIPTION");
    assert_eq!(reader.interrupt().ok(), "");
}

#[test]
fn a_variable_applies_unless_a_warning_names_it() {
    let site = Site::new();
    let variables = "AERON_PRINT_CONFIGURATION=true AERON_SOCKET_MULTICAST_TTL=9 AERON_IMAGE_LIVENESS_TIMEOUT=7s \
        AERON_MTU_LENGTH=4096 AERON_SENDER_IDLE_STRATEGY=no-such-strategy AERON_SENDER_CPU_AFFINITY=0";
    let ignored = |ended: &Ended| -> Vec<String> {
        let names = ended.stderr.split("ignores ").skip(1);
        names.map(|rest| rest.split(':').next().unwrap().to_owned()).collect()
    };
    let applied = ["multicast_ttl=9\n", "image_liveness_timeout_ns=7000000000\n", " mtu_length=1408\n"];
    let ended = run_with(&site, variables).fails(0, &applied).fails(0, &["set driver.mtuLength"]);
    assert_eq!(ignored(&ended), ["AERON_MTU_LENGTH", "AERON_SENDER_CPU_AFFINITY", "AERON_SENDER_IDLE_STRATEGY"]);

    let ended = start_script(&site, &format!("{variables} exec {ALONE} --driver-image-liveness-millis 3000")).end();
    ended.fails(0, &["image_liveness_timeout_ns=3000000000\n", "ignores AERON_IMAGE_LIVENESS_TIMEOUT"]);
}

/// From the length of their values, in the header of `cnc.dat`.
fn counter_capacity(site: &Site) -> u32 {
    let mut header = [0; 20];
    std::io::Read::read_exact(&mut fs::File::open(site.directory().join("cnc.dat")).unwrap(), &mut header).unwrap();
    u32::from_le_bytes(header[16..].try_into().unwrap()) / 128
}

#[test]
fn counters_suffice_for_a_thousand_sinks_and_thirty_sources_or_are_as_set() {
    let site = Site::new();
    let free = aconn_base::os::free_bytes(&site.directory()).unwrap();
    let driver = site.c_driver(json!({}));
    let least = if free > 600 << 20 { 1000 * 10 + 30 * 15 + 1000 * 30 } else { 8192 };
    assert!(counter_capacity(&site) >= least, "{} counters, with {free} bytes free", counter_capacity(&site));
    driver.terminate();

    let _driver = site.c_driver(json!({"maxCounters": 10_001}));
    assert_eq!(counter_capacity(&site), 10_001);
    let reader = start(&site, &format!("{SUB} --count 1"));
    publish(&site, "", "hello\n").ok();
    assert_eq!(reader.end().ok(), "hello\n");
    run(&site, "driver --driver-max-counters 100").fails(2, &["maxCounters", "8192"]);
}

/// Runs `script` as root, with a small `/dev/shm` of its own.
fn with_own_shm(site: &Site, script: &str) -> Ended {
    let setup = "mount -t tmpfs -o size=64m tmpfs /dev/shm; export AERON_DIR=/dev/shm/driver";
    let users = if aconn_base::os::this_user() == 0 { "" } else { "--map-auto --map-root-user" };
    start_script(site, &format!("exec unshare {users} --mount bash -euc '{setup}\n{script}'")).end()
}

#[test]
fn a_sparse_cnc_on_a_full_file_system_is_an_error() {
    let site = Site::new();
    let driver = site.c_driver(json!({"maxCounters": 8192}));
    let mut header = [0; 128];
    let mut cnc = fs::File::open(site.directory().join("cnc.dat")).unwrap();
    std::io::Read::read_exact(&mut cnc, &mut header).unwrap();
    driver.terminate();
    let (header, length) = (header.map(|byte| format!("\\x{byte:02x}")).concat(), cnc.metadata().unwrap().len());
    for (written, cause) in [("", "incomplete"), (&header, "No space left")] {
        let script = format!(
            r#"mkdir $AERON_DIR; printf "{written}" > $AERON_DIR/cnc.dat; truncate -s {length} $AERON_DIR/cnc.dat
            touch -d yesterday $AERON_DIR/cnc.dat; cat /dev/zero > /dev/shm/fill 2> /dev/null || true
            for command in stat "sub --driver-timeout-millis 100" driver; do aconn $command || echo $?; done"#
        );
        assert_eq!(with_own_shm(&site, &script).fails(0, &[cause]).stdout, "4\n4\n4\n");
    }
}

#[test]
fn another_users_directory_is_used_only_if_it_is_named() {
    let script = r#"unset AERON_DIR; export USER=me; theirs=/dev/shm/aeron-me real=/dev/shm/real
        aconn driver --aeron-directory-name $real & trap "kill $!" EXIT
        aconn sub --count 0 --aeron-directory-name $real
        ln -s $real $theirs; aconn sub --count 0; rm $theirs
        chown 1 $real
        aconn sub --count 0 --driver-timeout-millis 1500 & waiting=$!
        sleep 0.3; ln -s $real $theirs; wait $waiting || echo $?
        for command in "sub --count 0" stat; do aconn $command || echo $?; done
        aconn sub --count 0 --aeron-directory-name $theirs; AERON_DIR=$theirs aconn sub --count 0"#;
    let ended = with_own_shm(&Site::new(), script);
    assert_eq!(ended.fails(0, &["belongs to user 1", "AERON_DIR"]).stdout, "4\n4\n4\n");
}

#[test]
fn the_command_refuses_in_its_own_words_and_fails_once_its_directory_is_removed() {
    let site = Site::new();
    let driver = start(&site, "driver");
    driver.await_stderr("is running");
    let refused = run(&site, "driver").fails(4, &["a live driver", "--aeron-directory-name"]);
    assert!(!refused.stderr.contains("launchEmbeddedDriver"), "{}", refused.stderr);
    fs::remove_dir_all(site.directory()).unwrap();
    driver.end().fails(1, &["deleted or replaced"]);
}

#[test]
fn the_command_waits_for_a_driver_that_is_dying() {
    let site = Site::new();
    let old = start(&site, "driver");
    old.await_stderr("is running");
    // Like one that is being killed, it holds its lock and shows no heartbeat.
    old.process.signal(libc::SIGSTOP);
    let kill = format!("(sleep 0.3; kill -9 {}) &", old.process.0.id());
    let new = start_script(&site, &format!("sleep 0.1; {kill} exec aconn driver --driver-timeout-millis 3000"));
    wait_until("its verdict", || !new.stderr().is_empty());
    new.interrupt().fails(0, &["is running"]);
}

#[test]
fn a_line_that_pub_drops_is_counted_once() {
    let site = Site::new();
    let _driver = site.c_driver(json!({}));
    let assert_dropped = |count: u64| {
        let cnc = aconn_shm::Cnc::open(&site.directory()).unwrap();
        assert_eq!(cnc.mishap_total(aconn_base::metrics::Mishap::Dropped), count);
    };
    start_script(&site, "echo x | aconn pub --offer-timeout-nanos 1e6").end().fails(3, &["dropped"]);
    assert_dropped(1);
    publish(&site, "", "x".repeat(5000)).fails(3, &["dropped"]);
    assert_dropped(2);
    let small_terms = "--channel 'aeron:ipc?term-length=64k' --initial-buffer-capacity 65536";
    publish(&site, small_terms, "x".repeat(10_000)).fails(3, &["Aeron's limit"]);
    assert_dropped(3);
}

//! The embedded driver: its environment, and its counters.

use crate::run::*;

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
    let free = aconn_core::os::free_bytes(&site.directory()).unwrap();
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

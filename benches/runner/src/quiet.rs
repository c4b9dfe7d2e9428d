//! The cases of quiet streams: default settings, and every party asleep between messages.

use crate::cases::{AERON_C, Case, Contender, Effort, IPC, LOOPBACK, SINGLY, USUAL, case};
use crate::rig::{Build, Driver};
use crate::services::Service;

/// Messages a second.
pub const QUIET_RATE: usize = 1_000;
/// A run has 500 samples, and the warm-up is long enough for the Archive's JVM.
const QUIET: Effort = Effort { rounds: 15, millis: 500, warm_up_millis: 1500 };
const RESTING: Effort = Effort { rounds: 5, millis: 1000, warm_up_millis: 1000 };
const ROUND_TRIP: &str = "quiet-rtt";

pub const fn on(service: Service) -> Driver {
    Driver::Service(service, Build::Current)
}

const SOCKETS: Contender = Contender {
    label: "two blocking UDP sockets",
    against: "two blocking UDP sockets",
    subject: "sockets",
    kind: Some(ROUND_TRIP),
    driver: on(Service::Disk),
    channel: LOOPBACK,
    ..AERON_C
};
const SYNCED_SOCKETS: Contender = Contender {
    label: "the sockets and one fdatasync",
    against: "the sockets and one fdatasync",
    subject: "synced-sockets",
    ..SOCKETS
};
const ON_TWO_DRIVERS: Contender = Contender {
    label: "between two `aconn driver`s",
    subject: SINGLY.subject,
    driver: on(Service::TwoDrivers),
    ..SOCKETS
};
const FLUSH: Contender = Contender {
    label: "offer and flush",
    subject: "aconn-recorded",
    kind: Some("flush"),
    driver: on(Service::Archive { syncs: false }),
    channel: IPC,
    ..SOCKETS
};
const DELIVERY: Contender = Contender {
    label: "one way, with `deliver: RECORDED`",
    subject: "aconn-once-recorded",
    kind: Some("delivery"),
    ..FLUSH
};

fn quiet(title: &str, contenders: &[Contender]) -> Case {
    Case {
        send_rate: Some(QUIET_RATE),
        effort: QUIET,
        ..case(title, ROUND_TRIP, 32, &["p50", "p99", "cpu"], contenders)
    }
}

fn resting() -> Case {
    let alone = |label, service| Contender { label, against: label, driver: on(service), ..SINGLY };
    let with_handles =
        |label, subject, service| Contender { subject, kind: Some("rest-with-handles"), ..alone(label, service) };
    // The handles come first, since they wait for the service to start.
    let contenders = [
        with_handles("`aconn driver`, with a sink and a source", SINGLY.subject, Service::Driver),
        alone("`aconn driver`, with no client", Service::Driver),
        with_handles("`aconn archive`, with a sink and a source", DELIVERY.subject, Service::Archive { syncs: true }),
        alone("`aconn archive`, with no client", Service::Archive { syncs: true }),
    ];
    let title = "Quiet driver and Archive, with no messages".to_owned();
    Case { title, effort: RESTING, ..case("", "rest", 32, &["cpu"], &contenders) }
}

fn receipts() -> Case {
    let one = Contender {
        label: "1 thread",
        against: "1 thread",
        kind: None,
        driver: on(Service::Archive { syncs: true }),
        ..FLUSH
    };
    let contenders = [one, Contender { label: "64 threads", sessions: 64, ..one }];
    Case {
        effort: Effort { rounds: 11, ..QUIET },
        ..case("Receipts that share a sync", "receipts", 32, &["rate"], &contenders)
    }
}

/// It wakes nobody, so these show what the sleep costs it, beside a baseline build.
fn aerons_client() -> [Case; 4] {
    let over_udp = Contender { label: AERON_C.label, subject: AERON_C.subject, ..ON_TWO_DRIVERS };
    let recorded = Contender { label: AERON_C.label, subject: "aeron-recorded", ..FLUSH };
    let throughput = |title, driver, channel| Case {
        effort: Effort { rounds: 11, ..USUAL },
        ..case(title, "throughput", 32, &["rate"], &[Contender { driver: on(driver), channel, ..AERON_C }])
    };
    [
        quiet("Aeron's client on our driver, quiet UDP round trip", &[SOCKETS, over_udp]),
        quiet("Aeron's client on our Archive, quiet offer until recorded", &[SOCKETS, recorded]),
        throughput("Aeron's client on our driver, rate over IPC", Service::Driver, IPC),
        throughput("Aeron's client on our driver, rate over UDP", Service::TwoDrivers, LOOPBACK),
    ]
}

pub fn cases() -> Vec<Case> {
    let embedded = Contender {
        label: "between embedded drivers",
        subject: "aconn-embedded",
        driver: on(Service::Embedded),
        ..SOCKETS
    };
    let synced = Contender { driver: on(Service::Archive { syncs: true }), against: SYNCED_SOCKETS.label, ..FLUSH };
    let mut cases = vec![
        quiet("Quiet UDP round trip", &[SOCKETS, ON_TWO_DRIVERS, embedded]),
        quiet("Quiet recording without a sync", &[SOCKETS, FLUSH, DELIVERY]),
        quiet("Quiet recording with a sync", &[SYNCED_SOCKETS, synced]),
        resting(),
        receipts(),
    ];
    cases.extend(aerons_client());
    cases
}

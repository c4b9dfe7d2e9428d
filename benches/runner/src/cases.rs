//! What is measured, and against what.

use crate::rig::{Build, Driver, Program};

pub const SIZES: [usize; 4] = [32, 256, 1024, 65536];
/// The kind of the case that kills its driver.
pub const IDLE: &str = "idle";
/// The kinds of the cases in which each contender fills the catalogue of a new Archive.
pub const EMPTY_RECORDINGS: &str = "empty-recordings";
pub const CHURN: &str = "churn";
/// Ends the label of a contender on the baseline build.
pub const BASELINE: &str = " (baseline)";
pub const IPC: &str = "aeron:ipc";
/// Stands for a pair of UDP channels on loopback, with new ports for each run.
pub const LOOPBACK: &str = "loopback";

#[derive(Clone, Copy)]
pub struct Contender {
    pub label: &'static str,
    pub program: Program,
    pub build: Build,
    pub driver: Driver,
    pub subject: &'static str,
    /// What its worker measures, if not the case's kind.
    pub kind: Option<&'static str>,
    pub channel: &'static str,
    /// Or else the threads that share a sink.
    pub sessions: usize,
    /// For a replay, the messages in its recording. For a catalogue, its recordings.
    pub recorded: Option<usize>,
    /// The label of the contender that it is compared with.
    pub against: &'static str,
}

/// How long a case is measured.
#[derive(Clone, Copy)]
pub struct Effort {
    pub rounds: usize,
    /// For each contender in a round.
    pub millis: usize,
    /// The same, in one round before those, which is not counted.
    pub warm_up_millis: usize,
}

pub const USUAL: Effort = Effort { rounds: 21, millis: 250, warm_up_millis: 250 };
/// For the cases whose rounds take seconds.
pub const FEW: Effort = Effort { rounds: 5, millis: 2000, warm_up_millis: 2000 };

pub struct Case {
    pub title: String,
    pub kind: &'static str,
    /// Of a message, or else the number of idle sources.
    pub size: usize,
    /// Round trips begun each second. None sends each as soon as the last is back.
    pub send_rate: Option<usize>,
    /// The keys of the workers' answers that go in the table.
    pub figures: &'static [&'static str],
    pub contenders: Vec<Contender>,
    pub effort: Effort,
    /// Whether `--quick` runs it.
    pub is_quick: bool,
}

impl Case {
    /// Compares each C host of the library, and each on a service, with the same host of the baseline build.
    pub fn with_baseline(mut self) -> Self {
        let twinned = |ours: Contender| {
            let driver = match ours.driver {
                Driver::Service(service, _) => Driver::Service(service, Build::Baseline),
                shared => shared,
            };
            let is_ours =
                ours.subject.starts_with("aconn") || (driver != ours.driver && ours.subject.starts_with("aeron"));
            if !is_ours || !matches!(ours.program, Program::Native | Program::FreshNative) {
                return vec![ours];
            }
            let label: &str = format!("{}{BASELINE}", ours.label).leak();
            vec![
                Contender { against: label, ..ours },
                Contender { label, build: Build::Baseline, driver, against: label, ..ours },
            ]
        };
        self.contenders = self.contenders.into_iter().flat_map(twinned).collect();
        self
    }
}

pub const AERON_C: Contender = Contender {
    label: "Aeron C",
    program: Program::Native,
    build: Build::Current,
    driver: Driver::Compact,
    subject: "aeron",
    kind: None,
    channel: IPC,
    sessions: 1,
    recorded: None,
    against: "Aeron C",
};
pub const BATCHES: Contender = Contender { label: "aconn, batches", subject: "aconn-batch", ..AERON_C };
pub const SINGLY: Contender = Contender { label: "aconn, one at a time", subject: "aconn-single", ..AERON_C };
/// Whichever of this and `AERON_C` does better in a case is the peer.
pub const ON_STOCK: Contender = Contender { label: "Aeron C, on Aeron's driver", driver: Driver::Stock, ..AERON_C };
const RING: Contender = Contender { label: "bare ring", subject: "ring", ..AERON_C };
const ICEORYX: Contender = Contender { label: "iceoryx2", program: Program::Iceoryx, subject: "iceoryx", ..AERON_C };

const JAVA_25: Contender = Contender { label: "Aeron Java, JDK 25", program: Program::Java(25), ..AERON_C };
const JAVA_21: Contender = Contender { label: "Aeron Java, JDK 21", program: Program::Java(21), ..AERON_C };
const COPYING: Contender = Contender { label: "Aeron Java, array per message", subject: "aeron-copy", ..JAVA_25 };
const PANAMA: Contender =
    Contender { label: "aconn Panama", subject: "aconn-batch", against: JAVA_25.label, ..JAVA_25 };
const PANAMA_SINGLY: Contender = Contender { label: "aconn Panama, one at a time", subject: SINGLY.subject, ..PANAMA };
const JNI: Contender = Contender { label: "aconn JNI", subject: "aconn-batch", against: JAVA_21.label, ..JAVA_21 };

const RATE: &[&str] = &["rate"];
const PERCENTILES: &[&str] = &["p50", "p99", "p999"];

pub fn size_name(size: usize) -> String {
    if size < 1024 { format!("{size} B") } else { format!("{} KiB", size / 1024) }
}

pub fn case(
    title: &str,
    kind: &'static str,
    size: usize,
    figures: &'static [&'static str],
    contenders: &[Contender],
) -> Case {
    let (title, contenders) = (format!("{title}, {}", size_name(size)), contenders.to_vec());
    let is_plain = |it: &Contender| [Driver::Compact, Driver::Stock].contains(&it.driver) && it.sessions == 1;
    let is_quick = size == 32 && contenders.iter().all(is_plain);
    Case { title, kind, size, send_rate: None, figures, contenders, effort: USUAL, is_quick }
}

pub fn paced(
    title: &str,
    rate: usize,
    size: usize,
    figures: &'static [&'static str],
    contenders: &[Contender],
) -> Case {
    let rate_name = if rate < 1000 { rate.to_string() } else { format!("{},{:03}", rate / 1000, rate % 1000) };
    let title = format!("{title} at {rate_name} a second");
    Case { send_rate: Some(rate), ..case(&title, "rtt", size, figures, contenders) }
}

/// Java has cases of its own, because idle JVMs disturb the others' tails.
fn round_trips() -> Vec<Case> {
    let singly = |contender| Contender { subject: SINGLY.subject, ..contender };
    let java = [JAVA_25, Contender { against: JAVA_25.label, ..COPYING }, singly(PANAMA), JAVA_21, singly(JNI)];
    let native = [AERON_C, ON_STOCK, SINGLY, RING, ICEORYX];
    // At a rate that a contender cannot keep, the figure would be the length of its queue.
    let rate = |size| if size > 1024 { 4_000 } else { 200_000 };
    let mut cases = vec![case("IPC round trip, back to back", "rtt", 32, &["p50", "p99"], &native[..3])];
    cases.extend(SIZES.map(|size| paced("IPC round trip", rate(size), size, PERCENTILES, &native)));
    cases.extend([32, 1024].map(|size| paced("Java IPC round trip", rate(size), size, PERCENTILES, &java)));
    cases
}

fn waking() -> Case {
    let pipe = Contender { label: "Unix pipe", subject: "pipe", against: "Unix pipe", ..AERON_C };
    let by_wait = Contender { label: "aconn, by wait", subject: SINGLY.subject, ..pipe };
    let by_descriptor = Contender { label: "aconn, by descriptor", subject: "aconn-descriptor", ..pipe };
    let contenders = [pipe, by_wait, by_descriptor];
    Case { kind: "waking", ..paced("Waking a sleeper", 1_000, 32, &["p50", "p99", "cpu"], &contenders) }
}

fn sessions() -> [Contender; 6] {
    // The terms shrink as the sessions grow, so that all the logs together stay about the same size.
    let ten = |label, base| Contender {
        label,
        sessions: 10,
        channel: "aeron:ipc?term-length=512k",
        against: base,
        ..BATCHES
    };
    let hundred = |label, base| Contender { sessions: 100, channel: "aeron:ipc?term-length=64k", ..ten(label, base) };
    let aerons = |contender| Contender { subject: AERON_C.subject, ..contender };
    [
        AERON_C,
        aerons(ten("Aeron C, 10 sessions", AERON_C.label)),
        aerons(hundred("Aeron C, 100 sessions", AERON_C.label)),
        BATCHES,
        ten("aconn, 10 sessions", BATCHES.label),
        hundred("aconn, 100 sessions", BATCHES.label),
    ]
}

fn archive_cases() -> [Case; 3] {
    let replay = |label, subject, recorded| Contender {
        label,
        subject,
        driver: Driver::Archive,
        recorded: Some(recorded),
        ..AERON_C
    };
    let short = replay("aconn, 1 million messages", "aconn-replay", 1_000_000);
    let short = Contender { program: Program::FreshNative, against: short.label, ..short };
    let long = Contender { label: "aconn, 10 million messages", recorded: Some(10_000_000), ..short };
    let live =
        Contender { label: "LIVE", subject: "aconn-recorded", driver: Driver::Archive, against: "LIVE", ..AERON_C };
    [
        case(
            "Replay",
            "replay",
            32,
            RATE,
            &[replay(AERON_C.label, "aeron-replay", 10_000_000), replay("aconn", "aconn-replay", 10_000_000)],
        ),
        case("Peak memory of a replay", "replay", 32, &["kib"], &[short, long]),
        case(
            "Recorded stream, once live",
            "throughput",
            32,
            RATE,
            &[live, Contender { label: "CATCH_UP", subject: "aconn-catch-up", ..live }],
        ),
    ]
}

fn time_cases() -> [Case; 5] {
    // A message of 32 bytes takes 64 of a recording.
    let read = Contender { label: "reading up to it", subject: "aconn-replay", against: "reading up to it", ..AERON_C };
    let read = Contender { driver: Driver::Archive, recorded: Some(16_000_000), ..read };
    let found = Contender { label: "from and until", subject: "aconn-range", ..read };
    let short = Contender { label: "100 MB", recorded: Some(1_600_000), against: "100 MB", ..found };
    let plain = Contender { against: BATCHES.label, ..BATCHES };
    let minute = Contender { label: "out of 1 GB", against: "out of 1 GB", ..found };
    let long_minute = Contender { label: "out of 10 GB", recorded: Some(160_000_000), ..minute };
    let many = Contender { label: "MANY", subject: "aconn-many", against: "MANY", sessions: 8, ..read };
    let merged = Contender { label: "order: VALUE", subject: "aconn-replay", ..many };
    let slow = |case| Case { is_quick: false, ..case };
    [
        slow(case("One minute of a recording", "minute", 32, &["whole"], &[minute, long_minute])),
        Case { effort: FEW, ..slow(case("One timeline of 8 publishers", "timeline", 32, RATE, &[many, merged])) },
        slow(case("A range at the end of 1 GB", "range", 32, &["first"], &[read, found])),
        slow(case(
            "A range, by the recording's length",
            "range",
            32,
            &["first"],
            &[short, Contender { label: "1 GB", recorded: read.recorded, ..short }],
        )),
        case(
            "A stampTime sink",
            "throughput",
            32,
            RATE,
            &[plain, Contender { label: "stampTime", subject: "aconn-stamped", ..plain }],
        ),
    ]
}

fn many_publishers() -> [Case; 5] {
    let one = Contender {
        label: "1 publisher",
        subject: "aconn-many",
        driver: Driver::Archive,
        channel: "aeron:ipc?term-length=1m",
        against: "1 publisher",
        ..AERON_C
    };
    let lanes = [one, Contender { label: "8 publishers", sessions: 8, ..one }];
    let plain = Contender { label: "record", subject: "aconn-valued", channel: IPC, against: "record", ..one };
    let sinks = [plain, Contender { label: "producerId", subject: "aconn-producer", ..plain }];
    let [ten, hundred, ten_thousand] = [("10", 10), ("100", 100), ("10,000", 10_000)].map(|(label, count)| Contender {
        label,
        program: Program::FreshNative,
        driver: Driver::BriskArchive,
        channel: "aeron:ipc?term-length=64k",
        recorded: Some(count),
        against: "10",
        ..one
    });
    let history = |title: &str, kind, figures, contenders| Case {
        title: title.to_owned(),
        effort: Effort { rounds: 1, ..USUAL },
        ..case("", kind, 32, figures, contenders)
    };
    [
        case("Many publishers, reading a live message", "cost", 32, &["nanos"], &lanes),
        case("Many publishers, taking a token", "token", 32, &["nanos"], &lanes),
        case("A producerId sink", "throughput", 32, RATE, &sinks),
        history("Many publishers that recorded nothing", EMPTY_RECORDINGS, &["first"], &[ten, ten_thousand]),
        history(
            "Many publishers that have come and gone",
            CHURN,
            &["first", "kib", "heap"],
            &[ten, hundred, ten_thousand],
        ),
    ]
}

fn python(size: usize) -> Case {
    let zmq = Contender { label: "pyzmq", against: "pyzmq", subject: "pyzmq", program: Program::Python, ..AERON_C };
    let singly = Contender { label: "aconn Python, one at a time", subject: SINGLY.subject, ..zmq };
    let c_host = Contender { label: "aconn C host, batches", against: "aconn C host, batches", ..BATCHES };
    let columns = Contender { label: "aconn Python, columns", subject: "aconn-columns", against: c_host.label, ..zmq };
    Case { is_quick: false, ..case("Python throughput", "throughput", size, RATE, &[zmq, singly, c_host, columns]) }
}

fn idle_sources() -> Case {
    let ours = Contender { label: "aconn", channel: "aeron:ipc?term-length=64k", against: "aconn", ..SINGLY };
    let case = case("", IDLE, 500, &["threads", "cpu", "outageCpu", "recovery"], &[ours]);
    Case { title: format!("{} idle live sources", case.size), effort: FEW, ..case }
}

pub fn all() -> Vec<Case> {
    let on_aeron = Contender { label: "feed and sink on Aeron Java", subject: "mongoose-aeron", ..JAVA_21 };
    let on_aeron = Contender { against: on_aeron.label, ..on_aeron };
    let mut cases = Vec::new();
    for size in SIZES {
        let mut contenders = vec![AERON_C, ON_STOCK, BATCHES, SINGLY, RING, ICEORYX];
        contenders.extend([JAVA_25, COPYING, PANAMA, PANAMA_SINGLY]);
        if size <= 256 {
            let gathering = |label, singly| Contender { label, subject: "aconn-gathering", ..singly };
            contenders.push(gathering("aconn, one at a time, gathering", SINGLY));
            contenders.push(gathering("aconn Panama, one at a time, gathering", PANAMA_SINGLY));
        }
        if size == 32 {
            let label = "aconn, batches, on Aeron's driver";
            contenders.push(Contender { label, driver: Driver::Stock, against: ON_STOCK.label, ..BATCHES });
            contenders.extend([JAVA_21, JNI]);
        }
        cases.push(case("IPC throughput", "throughput", size, &["rate", "garbage"], &contenders));
    }
    cases.extend(round_trips());
    cases.extend(crate::udp::cases());
    cases.extend(crate::quiet::cases());
    cases.extend([
        waking(),
        case("Empty poll", "empty", 32, &["nanos"], &[AERON_C, SINGLY]),
        case("Sessions on one source", "throughput", 32, RATE, &sessions()),
        idle_sources(),
    ]);
    cases.extend(archive_cases());
    cases.extend(time_cases());
    cases.extend(many_publishers());
    cases.extend(crate::catalogues::cases());
    cases.extend(crate::cluster::cases());
    cases.extend(crate::peers::cases());
    cases.extend(crate::sequencer::cases());
    cases.extend([32, 256].map(python));
    cases.extend(crate::sends::cases());
    cases.extend(crate::tables::cases());
    let plugin = Contender { label: "aconn plugin", subject: "mongoose-aconn", ..on_aeron };
    cases.push(Case {
        is_quick: false,
        ..case("Mongoose, feed to sink", "throughput", 32, &["rate", "lost"], &[on_aeron, plugin])
    });
    cases
}

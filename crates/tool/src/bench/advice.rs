//! What a survey shows of the settings that would help, and of figures that mislead.

use super::figures::Latency;
use super::host::Host;
use super::survey::Survey;
use super::task::{LONG, Route, Stage};
use aconn_base::config::{DriverConfig, Profile};
use indicatif::HumanBytes;
use serde::Serialize;

const SOCKETS: Stage = Stage::Echo(Route::Sockets);
const UDP: Stage = Stage::Echo(Route::Udp);
/// The headers of IPv4 or IPv6, with UDP's.
const HEADERS_V4: u64 = 28;
const HEADERS_V6: u64 = 48;
const FRAME_ALIGNMENT: u64 = 32;
const TERMS_IN_A_LOG: u64 = 3;
/// With room for fewer IPC sessions than this, shared memory is worth enlarging.
const FEW_SESSIONS: u64 = 10;
/// The latency profile keeps up to two cores busy, and the host and the kernel need theirs.
const CORES_TO_SPIN: f64 = 4.0;
/// A median of fewer is no ground for advice.
const FEWEST_SAMPLES: usize = 10;
/// One figure is clearly above another once it is this many times as high.
const CLEARLY: f64 = 1.25;

#[derive(Debug, Serialize)]
pub struct Advice {
    pub setting: &'static str,
    pub text: String,
}

/// The lengths that a profile gives a driver.
struct Lengths {
    ipc_term: u64,
    mtu: u64,
    socket_buffer: u64,
    window: u64,
}

impl Lengths {
    fn of(config: &DriverConfig) -> Self {
        let config = config.resolved();
        let lengths = [
            config.ipc_term_buffer_length.map(|it| it.0),
            config.mtu_length.map(|it| it.0),
            config.socket_buffer_length.map(|it| it.0),
            config.receiver_window_length.map(|it| it.0),
        ];
        let [ipc_term, mtu, socket_buffer, window] = lengths.map(|it| it.expect("every profile has these") as u64);
        Self { ipc_term, mtu, socket_buffer, window }
    }

    fn by_default() -> Self {
        Self::of(&DriverConfig::default())
    }

    fn for_throughput() -> Self {
        Self::of(&DriverConfig { profile: Some(Profile::Throughput), ..DriverConfig::default() })
    }
}

/// Each host, with the words for it.
fn hosts(survey: &Survey) -> impl Iterator<Item = (&'static str, &Host)> {
    [("this host", &survey.host)].into_iter().chain(survey.peer.iter().map(|peer| ("the peer", &peer.host)))
}

fn median_micros(survey: &Survey, stage: Stage) -> Option<f64> {
    let latency = survey.figures(stage)?.latency;
    (latency.samples >= FEWEST_SAMPLES && !latency.fell_behind()).then_some(latency.p50_nanos as f64 / 1e3)
}

pub fn warnings(survey: &Survey) -> Vec<String> {
    let in_memory = survey.disk.iter().filter(|disk| disk.is_memory).map(|disk| {
        format!(
            "{} is in memory, where a sync does nothing, so the rows of fdatasync and recording show no disk. Name a \
             directory on one with --dir",
            disk.directory
        )
    });
    let busy = hosts(survey).filter_map(|(name, host)| {
        let load = host.load.filter(|&load| load >= host.cpus as f64)?;
        Some(format!(
            "{name} had a load of {load:.1} for {} CPUs, so the figures may include waits for a CPU",
            host.cpus
        ))
    });
    let queued = survey.stages.keys().filter_map(|&stage| {
        let latency = Some(survey.figures(stage)?.latency).filter(Latency::fell_behind)?;
        Some(format!(
            "the row of {} fell behind its schedule of one in {:.0} µs, so its latencies and their ratios include \
             waits behind earlier messages. The fastest took {:.0} µs",
            stage.name(),
            latency.interval_nanos as f64 / 1e3,
            latency.min_nanos as f64 / 1e3
        ))
    });
    in_memory.chain(busy).chain(queued).collect()
}

pub fn settings(survey: &Survey) -> Vec<Advice> {
    let for_udp = [lost_datagrams(survey), window(survey)];
    let buffers = if for_udp.iter().any(Option::is_some) { Lengths::for_throughput() } else { Lengths::by_default() };
    let mut advice = Vec::from(for_udp);
    advice.extend([mtu(survey), embedding(survey), spinning(survey), syncing(survey)]);
    for (name, host) in hosts(survey) {
        advice.extend([
            socket_limit(name, host, buffers.socket_buffer),
            shared_memory(name, host),
            governor(name, host),
        ]);
    }
    advice.into_iter().flatten().collect()
}

fn lost_datagrams(survey: &Survey) -> Option<Advice> {
    let count = Some(survey.retransmits()).filter(|&count| count > 0)?;
    let text = format!(
        "the drivers sent lost data again {count} times. If `nstat -az UdpRcvbufErrors` rises on the receiver, give its \
         driver --driver-socket-buffer-length {}. If not, the network drops packets",
        Lengths::for_throughput().socket_buffer
    );
    Some(Advice { setting: "driver.socketBufferLength", text })
}

/// A sender can have one window on its way in each round trip. The shortest of those counts, since the others may
/// include waits for a CPU.
fn window(survey: &Survey) -> Option<Advice> {
    let rate_of = |stage| Some(survey.figures(stage)?.throughput_at(LONG)?.bytes_per_second());
    let (rate, round_trip) = (rate_of(UDP)?, survey.figures(SOCKETS)?.latency.min_nanos as f64 / 1e3);
    let (now, larger) = (Lengths::by_default(), Lengths::for_throughput());
    let allowed = now.window as f64 / (round_trip / 1e6);
    let text = format!(
        "UDP carried {:.0} MB/s, and a window of {} allows about {:.0} MB/s over a round trip of {round_trip:.0} µs. Give \
         the receiver's driver --driver-receiver-window-length {} --driver-socket-buffer-length {}",
        rate / 1e6,
        HumanBytes(now.window),
        allowed / 1e6,
        larger.window,
        larger.socket_buffer
    );
    let is_bound = rate > allowed / 2.0 || rate_of(SOCKETS)? > allowed;
    is_bound.then_some(Advice { setting: "driver.receiverWindowLength", text })
}

/// Loopback's MTU says nothing of a network, so only a run with another host knows one.
fn mtu(survey: &Survey) -> Option<Advice> {
    let peer = survey.peer.as_ref().filter(|peer| !peer.address.ip().is_loopback())?;
    let path = u64::from(survey.host.path_mtu?.min(peer.host.path_mtu?));
    let headers = if peer.address.is_ipv6() { HEADERS_V6 } else { HEADERS_V4 };
    let fitting = path.checked_sub(headers)? / FRAME_ALIGNMENT * FRAME_ALIGNMENT;
    let (now, larger) = (Lengths::by_default().mtu, Lengths::for_throughput().mtu.min(fitting));
    let text = if fitting < now {
        format!("the route's MTU is {path}, so datagrams of {now} bytes are split. Give --driver-mtu-length {fitting}")
    } else if larger >= 2 * now {
        format!(
            "both hosts have an MTU of {path} or more. If every switch between them does too, --driver-mtu-length {larger} \
             sends fewer packets"
        )
    } else {
        return None;
    };
    Some(Advice { setting: "driver.mtuLength", text })
}

fn embedding(survey: &Survey) -> Option<Advice> {
    let (apart, embedded) = (median_micros(survey, UDP)?, median_micros(survey, Stage::Echo(Route::EmbeddedUdp))?);
    let text = format!(
        "a UDP round trip took {embedded:.0} µs between embedded drivers, and {apart:.0} µs between two `aconn driver`s. \
         Embed the driver where one process uses it"
    );
    (apart > CLEARLY * embedded).then_some(Advice { setting: "launchEmbeddedDriver", text })
}

fn spinning(survey: &Survey) -> Option<Advice> {
    let (udp, sockets) = (median_micros(survey, UDP)?, median_micros(survey, SOCKETS)?);
    let has_cores = |(_, host): (_, &Host)| host.load.is_some_and(|load| host.cpus as f64 - load > CORES_TO_SPIN - 1.0);
    let text = format!(
        "a UDP round trip took {:.0} µs more than the sockets', and cores are free. With --driver-profile latency a driver \
         spins and need not be woken, which keeps a core busy",
        udp - sockets
    );
    (udp > CLEARLY * sockets && hosts(survey).all(has_cores)).then_some(Advice { setting: "driver.profile", text })
}

fn syncing(survey: &Survey) -> Option<Advice> {
    survey.disk.as_ref().filter(|disk| !disk.is_memory)?;
    let latency = survey.figures(Stage::Recording)?.latency;
    // A disk that cannot keep the schedule is a reason to name this, so the fastest flush stands in for the median.
    let (bound, synced) = match latency.fell_behind() {
        true => ("at least ", latency.min_nanos as f64 / 1e3),
        false => ("", median_micros(survey, Stage::Recording)?),
    };
    let unsynced = median_micros(survey, Stage::UnsyncedRecording)?;
    let text = format!(
        "a flush took {bound}{synced:.0} µs, and {unsynced:.0} µs with `aconn archive --no-sync`, with which a power cut \
         can lose what was flushed. To keep the sync, flush once for many messages, or record on a faster disk"
    );
    (synced > 2.0 * unsynced).then_some(Advice { setting: "--no-sync", text })
}

fn socket_limit(name: &str, host: &Host, wanted: u64) -> Option<Advice> {
    let limit = host.rmem_max.filter(|&limit| limit < wanted)?;
    let text = format!(
        "it is {limit} on {name}, which cuts a socket buffer of {wanted} bytes short. Run `sysctl -w \
         net.core.rmem_max={wanted}` there"
    );
    Some(Advice { setting: "net.core.rmem_max", text })
}

fn shared_memory(name: &str, host: &Host) -> Option<Advice> {
    let session = TERMS_IN_A_LOG * Lengths::by_default().ipc_term;
    let free = host.shared_memory_free_bytes.filter(|&free| free < FEW_SESSIONS * session)?;
    let text = format!(
        "{} is free on {name}, and each IPC session takes {}. Enlarge it: in Docker with --shm-size, or else with `mount -o \
         remount,size=1g /dev/shm`",
        HumanBytes(free),
        HumanBytes(session)
    );
    Some(Advice { setting: "/dev/shm", text })
}

fn governor(name: &str, host: &Host) -> Option<Advice> {
    let governor = host.governor.as_ref().filter(|&governor| governor != "performance")?;
    let text = format!(
        "it is {governor:.20} on {name}, so a core that was idle starts slowly. Run `cpupower frequency-set -g performance` \
         there"
    );
    Some(Advice { setting: "scaling_governor", text })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bench::figures::{Figures, Throughput};
    use crate::bench::host::Disk;
    use crate::bench::survey::Peer;
    use clap::CommandFactory;
    use std::time::Duration;

    fn set(survey: &mut Survey, stage: Stage, median_micros: u64, messages_per_second: u64) {
        let median = Duration::from_micros(median_micros);
        let latency = Latency::of(vec![median; 100], 3 * median);
        let (sent, elapsed) = (messages_per_second, Duration::from_secs(1));
        let throughput = vec![Throughput { message_length: LONG, sent, arrived: sent, elapsed }];
        survey.stages.insert(stage, Ok(Figures { latency, throughput, retransmits: 0 }));
    }

    /// The advice for two hosts that want for nothing, after `change`.
    fn advice_after(change: impl FnOnce(&mut Survey)) -> Vec<Advice> {
        let host = Host {
            cpus: 8,
            load: Some(0.5),
            governor: Some("performance".to_owned()),
            rmem_max: Some(212_992),
            shared_memory_free_bytes: Some(1 << 30),
            path_mtu: Some(1500),
        };
        let peer = Some(Peer { address: "10.0.0.1:8020".parse().unwrap(), host: host.clone() });
        let disk = Some(Disk { directory: "/data".to_owned(), file_system: None, is_memory: false });
        let mut survey = Survey { host, peer, disk, ..Survey::default() };
        for stage in [SOCKETS, UDP, Stage::Echo(Route::EmbeddedUdp), Stage::Recording, Stage::UnsyncedRecording] {
            set(&mut survey, stage, 50, 100_000);
        }
        change(&mut survey);
        settings(&survey)
    }

    /// It also checks that each flag of a driver that the advice gives is one that `aconn driver` has.
    fn named_after(change: impl FnOnce(&mut Survey)) -> Vec<&'static str> {
        let (advice, tool) = (advice_after(change), crate::Command::command());
        let driver = tool.find_subcommand("driver").unwrap();
        let words = advice.iter().flat_map(|advice| advice.text.split(' '));
        for flag in words.filter(|word| word.starts_with("--driver")) {
            assert!(driver.get_arguments().any(|known| known.get_long() == Some(&flag[2..])), "{flag}");
        }
        advice.iter().map(|advice| advice.setting).collect()
    }

    #[test]
    fn nothing_is_named_without_a_cause() {
        assert!(named_after(|_| {}).is_empty());
        assert!(named_after(|survey| *survey = Survey::default()).is_empty());
    }

    #[test]
    fn each_limit_of_a_host_is_named() {
        assert_eq!(named_after(|it| it.host.rmem_max = Some(65_536)), ["net.core.rmem_max"]);
        assert_eq!(named_after(|it| it.host.shared_memory_free_bytes = Some(64 << 20)), ["/dev/shm"]);
        let advice = advice_after(|it| it.peer.as_mut().unwrap().host.governor = Some("powersave".to_owned()));
        assert!(advice[0].text.starts_with("it is powersave on the peer"), "{advice:?}");
    }

    #[test]
    fn larger_buffers_come_with_the_limit_that_would_cut_them_short() {
        let lossy = |it: &mut Survey| it.stages.get_mut(&UDP).unwrap().as_mut().unwrap().retransmits = 3;
        assert_eq!(named_after(lossy), ["driver.socketBufferLength", "net.core.rmem_max", "net.core.rmem_max"]);
        let distant = |it: &mut Survey| set(it, SOCKETS, 2000, 100_000);
        assert_eq!(named_after(distant), ["driver.receiverWindowLength", "net.core.rmem_max", "net.core.rmem_max"]);
    }

    #[test]
    fn the_mtu_fits_the_narrower_host() {
        let with_mtus = |own, peers| {
            move |it: &mut Survey| {
                (it.host.path_mtu, it.peer.as_mut().unwrap().host.path_mtu) = (Some(own), Some(peers))
            }
        };
        assert!(advice_after(with_mtus(1500, 1420))[0].text.ends_with("--driver-mtu-length 1376"));
        assert!(advice_after(with_mtus(9000, 9000))[0].text.contains("--driver-mtu-length 8192"));
        assert_eq!(named_after(with_mtus(9000, 9000)), ["driver.mtuLength"]);
        assert!(named_after(with_mtus(9000, 1500)).is_empty());
    }

    #[test]
    fn spinning_is_named_only_where_cores_are_free() {
        let slow_with_load = |load| {
            move |it: &mut Survey| {
                set(it, UDP, 120, 100_000);
                it.host.load = Some(load);
            }
        };
        assert_eq!(named_after(slow_with_load(0.5)), ["launchEmbeddedDriver", "driver.profile"]);
        assert_eq!(named_after(slow_with_load(6.0)), ["launchEmbeddedDriver"]);
    }

    /// One exchange took `fastest_micros`, and the others waited 37 ms behind a stall.
    fn stall(survey: &mut Survey, stage: Stage, fastest_micros: u64) {
        let samples = [vec![Duration::from_micros(fastest_micros)], vec![Duration::from_millis(37); 99]].concat();
        survey.stages.get_mut(&stage).unwrap().as_mut().unwrap().latency =
            Latency::of(samples, Duration::from_millis(1));
    }

    #[test]
    fn a_row_that_fell_behind_its_schedule_is_warned_of_and_its_median_grounds_no_advice() {
        for stage in [UDP, Stage::Recording] {
            let advice = advice_after(|survey| {
                assert_eq!(warnings(survey), [""; 0]);
                stall(survey, stage, 50);
                let warnings = warnings(survey);
                let expected = format!("{} fell behind", stage.name());
                assert!(warnings.len() == 1 && warnings[0].contains(&expected), "{warnings:?}");
            });
            assert!(advice.is_empty(), "{advice:?}");
        }
        let advice = advice_after(|survey| stall(survey, Stage::Recording, 900));
        assert!(advice[0].text.starts_with("a flush took at least 900 µs"), "{advice:?}");
    }

    #[test]
    fn the_sync_is_named_with_its_risk() {
        let advice = advice_after(|it| set(it, Stage::Recording, 900, 100_000));
        assert!(advice[0].setting == "--no-sync" && advice[0].text.contains("a power cut can lose"), "{advice:?}");
    }
}

//! The `driver` object: the embedded driver's settings.

use super::invalid;
use super::values::{Bounded, Millis, choice};
use crate::error::Result;
use crate::os::{Access, Cpus};
use schemars::JsonSchema;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value, json};

choice! {
    /// A named set of defaults.
    Profile {
        Compact = "COMPACT",
        Latency = "LATENCY",
        Throughput = "THROUGHPUT",
    }
}

choice! {
    ThreadingMode {
        Shared = "SHARED",
        SharedNetwork = "SHARED_NETWORK",
        Dedicated = "DEDICATED",
    }
}

choice! {
    IdleStrategy {
        Backoff = "BACKOFF",
        Sleep = "SLEEP",
        Yield = "YIELD",
        Spin = "SPIN",
    }
}

type TermLength = Bounded<{ 1 << 16 }, { 1 << 30 }>;
type MtuLength = Bounded<64, 65504>;
type BufferLength = Bounded<4096, { 1 << 30 }>;
type LivenessMillis = Bounded<1000, 86_400_000>;
pub(super) type Cpu = Bounded<0, { Cpus::HIGHEST }>;

/// A group's name or number.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(inline)]
pub struct Group(String);

impl<'de> Deserialize<'de> for Group {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(name) if !name.is_empty() => Ok(Self(name)),
            Value::Number(number) if number.is_u64() => Ok(Self(number.to_string())),
            other => Err(D::Error::custom(format_args!("invalid value {other}, expected a group's name or number"))),
        }
    }
}

/// The embedded driver's settings. The profile supplies those left out.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase", expecting = "an object")]
pub struct DriverConfig {
    /// The defaults for the other settings: COMPACT, LATENCY or THROUGHPUT.
    pub profile: Option<Profile>,
    /// One driver thread (SHARED), two (SHARED_NETWORK) or three (DEDICATED).
    pub threading_mode: Option<ThreadingMode>,
    /// What the driver's threads do when there is no work: BACKOFF, SLEEP, YIELD or SPIN.
    pub idle_strategy: Option<IdleStrategy>,
    /// A UDP stream's term length, a power of two. Each end takes three terms of shared memory.
    pub term_buffer_length: Option<TermLength>,
    /// An IPC stream's term length, a power of two. A stream takes three terms of shared memory.
    pub ipc_term_buffer_length: Option<TermLength>,
    /// The longest UDP datagram, a multiple of 32.
    pub mtu_length: Option<MtuLength>,
    /// The longest IPC frame, a multiple of 32.
    pub ipc_mtu_length: Option<MtuLength>,
    /// Zeroes every IPC log behind its readers, as Aeron does. It is slower: an exclusive sink's log needs no zeroing.
    pub zero_ipc_logs: Option<bool>,
    /// The sockets' receive buffer.
    pub socket_buffer_length: Option<BufferLength>,
    /// How far a UDP sender may run ahead of this receiver. At most `socketBufferLength`.
    pub receiver_window_length: Option<BufferLength>,
    /// Datagrams sent or received in one system call.
    pub messages_per_send: Option<Bounded<1, 64>>,
    /// Send each run of equally long datagrams through the kernel as one (`UDP_SEGMENT`).
    pub udp_segmentation: Option<bool>,
    /// Receive each run of datagrams from the kernel as one (`UDP_GRO`).
    pub udp_coalescing: Option<bool>,
    /// How long a closed UDP publication stays to answer retransmit requests.
    pub linger_millis: Option<Millis>,
    /// How long a client may be silent before the driver drops it.
    pub client_liveness_millis: Option<LivenessMillis>,
    /// How long a UDP sender may be silent before its session ends.
    pub image_liveness_millis: Option<LivenessMillis>,
    /// Room for counters, at 640 bytes each. By default 49152, or as few as 8192 on a small file system.
    pub max_counters: Option<Bounded<{ DriverConfig::MIN_COUNTERS }, { 1 << 20 }>>,
    /// The CPU for the driver's conductor. With SHARED, that is its only thread.
    pub conductor_cpu: Option<Cpu>,
    /// The CPU for the driver's sender. With SHARED_NETWORK, that thread also receives.
    pub sender_cpu: Option<Cpu>,
    /// The CPU for the driver's receiver. Needs DEDICATED.
    pub receiver_cpu: Option<Cpu>,
    /// A group, by name or number, whose members may use the driver too. By default only its own user can.
    pub group: Option<Group>,
}

const KIB: i64 = 1024;
const MIB: i64 = 1024 * KIB;

impl Profile {
    fn settings(self) -> Map<String, Value> {
        let compact = json!({
            "profile": self, "threadingMode": "SHARED", "idleStrategy": "BACKOFF",
            "termBufferLength": 2 * MIB, "ipcTermBufferLength": 4 * MIB, "mtuLength": 1408, "ipcMtuLength": 1408,
            "socketBufferLength": 128 * KIB, "receiverWindowLength": 128 * KIB, "messagesPerSend": 4,
            "udpSegmentation": true, "udpCoalescing": true, "zeroIpcLogs": false, "lingerMillis": 1000,
        });
        let changes = match self {
            Self::Compact => json!({}),
            Self::Latency => json!({ "threadingMode": "SHARED_NETWORK", "idleStrategy": "YIELD" }),
            Self::Throughput => json!({
                "termBufferLength": 4 * MIB, "mtuLength": 8192, "ipcMtuLength": 8192,
                "socketBufferLength": 2 * MIB, "receiverWindowLength": MIB, "messagesPerSend": 16,
            }),
        };
        given(compact).chain(given(changes)).collect()
    }
}

/// An object's entries that are not null.
fn given(object: Value) -> impl Iterator<Item = (String, Value)> {
    let entries = if let Value::Object(entries) = object { entries } else { Map::new() };
    entries.into_iter().filter(|(_, value)| !value.is_null())
}

impl DriverConfig {
    /// The fewest counters that Aeron's driver accepts.
    pub const MIN_COUNTERS: i64 = 8192;

    /// These settings, with the profile's in the place of those that are left out.
    pub fn resolved(&self) -> Self {
        let mut settings = self.profile.unwrap_or(Profile::Compact).settings();
        settings.extend(given(json!(self)));
        serde_json::from_value(Value::Object(settings)).expect("profiles hold valid settings")
    }

    /// Who may use the driver. It looks the group up on this host.
    pub fn access(&self) -> Result<Access> {
        let Some(Group(group)) = &self.group else { return Ok(Access::Owner) };
        Access::of_group(group).map_err(|error| invalid(format_args!("driver.group is {group:?}, but {error}")))
    }

    /// The keys that pin the conductor, the sender and the receiver, with their values.
    pub fn cpus(&self) -> [(&'static str, Option<usize>); 3] {
        [("conductorCpu", self.conductor_cpu), ("senderCpu", self.sender_cpu), ("receiverCpu", self.receiver_cpu)]
            .map(|(key, cpu)| (key, cpu.map(Cpu::size)))
    }

    /// Refuses a CPU for a thread that the driver would not have. `self` must come from `resolved`.
    fn validate_cpus(&self) -> Result<()> {
        let (threads, instead) = match self.threading_mode {
            Some(ThreadingMode::Dedicated) => return Ok(()),
            Some(ThreadingMode::SharedNetwork) => (2, "senderCpu"),
            Some(ThreadingMode::Shared) | None => (1, "conductorCpu"),
        };
        match self.cpus().into_iter().skip(threads).find(|(_, cpu)| cpu.is_some()) {
            None => Ok(()),
            Some((key, _)) => Err(invalid(format_args!(
                "driver.{key} would be ignored: with driver.threadingMode {}, that work is on the thread that \
                 driver.{instead} pins",
                json!(self.threading_mode)
            ))),
        }
    }

    /// Refuses settings that differ from those of the driver already running.
    pub fn check_against(&self, running: &Self) -> Result<()> {
        let running = json!(running);
        match given(json!(self)).find(|(key, value)| running[key] != *value) {
            None => Ok(()),
            Some((key, value)) => Err(invalid(format_args!(
                "driver.{key} is {value}, but the embedded driver already runs with {}. Give every handle the same \
                 driver settings, or another aeronDirectoryName",
                if running[&key].is_null() { "its default".to_owned() } else { running[&key].to_string() }
            ))),
        }
    }

    pub fn validate(&self) -> Result<()> {
        let require = |key: &str, value: Option<i64>, is_valid: &dyn Fn(i64) -> bool, rule: &str| match value {
            Some(value) if !is_valid(value) => Err(invalid(format_args!("driver.{key} is {value}; it must be {rule}"))),
            _ => Ok(()),
        };
        let terms =
            [("termBufferLength", self.term_buffer_length), ("ipcTermBufferLength", self.ipc_term_buffer_length)];
        for (key, length) in terms {
            require(key, length.map(|length| length.0), &|length| length.count_ones() == 1, "a power of two")?;
        }
        for (key, length) in [("mtuLength", self.mtu_length), ("ipcMtuLength", self.ipc_mtu_length)] {
            require(key, length.map(|length| length.0), &|length| length % 32 == 0, "a multiple of 32")?;
        }
        let resolved = self.resolved();
        resolved.validate_cpus()?;
        let socket = resolved.socket_buffer_length.map_or(0, |length| length.0);
        let window = resolved.receiver_window_length.map(|length| length.0);
        let rule = format!("at most driver.socketBufferLength, which is {socket}");
        require("receiverWindowLength", window, &|window| window <= socket, &rule)
    }
}

//! What can be read of a host's settings. A fact is None where the kernel does not show it.

use super::rig::SHARED_MEMORY;
use aconn_base::os::free_bytes;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::Path;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    /// Those that this process may use.
    pub cpus: usize,
    /// The load average of the last minute.
    pub load: Option<f64>,
    /// A CPU frequency governor that is in use, and one other than `performance` if there is any.
    pub governor: Option<String>,
    /// `net.core.rmem_max`.
    pub rmem_max: Option<u64>,
    pub shared_memory_free_bytes: Option<u64>,
    /// That of the route to the other host.
    pub path_mtu: Option<u32>,
}

fn first_word(path: impl AsRef<Path>) -> Option<String> {
    fs::read_to_string(path).ok()?.split_whitespace().next().map(str::to_owned)
}

impl Host {
    pub fn read() -> Self {
        let policies = fs::read_dir("/sys/devices/system/cpu/cpufreq").into_iter().flatten().flatten();
        let governors = policies.filter_map(|policy| first_word(policy.path().join("scaling_governor")));
        Self {
            cpus: std::thread::available_parallelism().map_or(1, usize::from),
            load: first_word("/proc/loadavg").and_then(|word| word.parse().ok()),
            governor: governors.min_by_key(|governor| governor == "performance"),
            rmem_max: first_word("/proc/sys/net/core/rmem_max").and_then(|word| word.parse().ok()),
            shared_memory_free_bytes: free_bytes(SHARED_MEMORY.as_ref()),
            path_mtu: None,
        }
    }
}

/// Where recording is measured.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Disk {
    pub directory: String,
    pub file_system: Option<String>,
    /// It is no disk at all, so a sync does nothing.
    pub is_memory: bool,
}

impl Disk {
    pub fn read(directory: &Path) -> Self {
        let file_system = file_system_of(directory);
        Self {
            directory: directory.canonicalize().as_deref().unwrap_or(directory).display().to_string(),
            is_memory: matches!(file_system.as_deref(), Some("tmpfs" | "ramfs" | "devtmpfs" | "rootfs")),
            file_system,
        }
    }
}

fn file_system_of(directory: &Path) -> Option<String> {
    let opened = File::open(directory).ok()?;
    let facts = fs::read_to_string(format!("/proc/self/fdinfo/{}", opened.as_raw_fd())).ok()?;
    let mount_id = facts.lines().find_map(|line| line.strip_prefix("mnt_id:"))?.trim();
    let mounts = fs::read("/proc/self/mountinfo").ok()?;
    let mounts = String::from_utf8_lossy(&mounts);
    let mount = mounts.lines().find(|line| line.split(' ').next() == Some(mount_id))?;
    mount.split_once(" - ")?.1.split(' ').next().map(str::to_owned)
}

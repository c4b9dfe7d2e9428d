//! What a configuration needs of this machine: shared memory, socket buffers and a network interface.

use super::outcome::Outcome;
use crate::attach;
use aconn_base::config::{Channel, Connection, DriverConfig};
use aconn_base::os::free_bytes;
use indicatif::HumanBytes;
use std::fs;

const TERMS_IN_A_LOG: u64 = 3;
const AERON_IPC_TERM: u64 = 64 << 20;
const AERON_UDP_TERM: u64 = 16 << 20;
const AERON_RECEIVE_BUFFER: u64 = 128 << 10;

/// A channel's parameter such as `64k`. The driver refuses a malformed one when the channel is tried.
fn size(channel: &Channel, key: &str) -> Option<u64> {
    let text = channel.get(key)?.to_ascii_lowercase();
    let suffixed = |(suffix, shift)| Some((text.strip_suffix(suffix)?, shift));
    let (digits, shift) = [('k', 10), ('m', 20), ('g', 30)].into_iter().find_map(suffixed).unwrap_or((&text, 0));
    digits.parse::<u64>().ok()?.checked_mul(1 << shift)
}

/// The free bytes where the driver keeps its files, and those in words.
fn room(connection: &Connection) -> Result<(u64, String), Outcome> {
    let is_private = connection.embedded.is_some() && connection.directory.is_none();
    let place = if is_private { "/dev/shm".into() } else { attach::directory(connection) };
    let unknown = || format!("cannot measure the room in {}: check its permissions", place.display());
    let free = free_bytes(&place).ok_or_else(|| Outcome::Warning(unknown()))?;
    Ok((free, format!("{} free for {}", HumanBytes(free), place.display())))
}

/// A handle with `sequencer` or `clusterLog` has no channel to go by. Its trial shows whether its terms fit.
pub fn shared_memory_for_members(connection: &Connection) -> Outcome {
    room(connection).map_or_else(|unknown| unknown, |(_, room)| Outcome::Ok(room))
}

pub fn shared_memory(connection: &Connection) -> Outcome {
    let Connection { channel, embedded, .. } = connection;
    let (free, room) = match room(connection) {
        Ok(measured) => measured,
        Err(unknown) => return unknown,
    };
    let term_of = |settings: &DriverConfig| {
        let settings = settings.resolved();
        let term = if channel.is_ipc() { settings.ipc_term_buffer_length } else { settings.term_buffer_length };
        term.map(|length| length.0 as u64)
    };
    let known = size(channel, "term-length").or_else(|| term_of(embedded.as_ref()?));
    // Another process's driver does not say what it uses: our default is the least to expect, and Aeron's the most.
    let least = known.or(term_of(&DriverConfig::default())).unwrap_or(0).saturating_mul(TERMS_IN_A_LOG);
    let most = known.unwrap_or(if channel.is_ipc() { AERON_IPC_TERM } else { AERON_UDP_TERM });
    let most = most.saturating_mul(TERMS_IN_A_LOG);
    let advice = "Enlarge it (in Docker, --shm-size), or lower term-length= in the publisher's channel";
    match free {
        _ if free <= least => Outcome::Failed(format!("{room}, but a session takes {}. {advice}", HumanBytes(least))),
        _ if free <= most => Outcome::Warning(format!(
            "{room}, but a session takes {} if the driver has Aeron's default terms. {advice}",
            HumanBytes(most)
        )),
        _ => Outcome::Ok(format!("{room}; a session takes up to {}", HumanBytes(most))),
    }
}

pub fn socket_buffers(connection: &Connection) -> Outcome {
    let of_driver = connection.embedded.as_ref().and_then(|settings| settings.resolved().socket_buffer_length);
    let receive = size(&connection.channel, "so-rcvbuf").or(of_driver.map(|length| length.0 as u64));
    let receive = receive.unwrap_or(AERON_RECEIVE_BUFFER);
    for (setting, wanted) in [("rmem_max", Some(receive)), ("wmem_max", size(&connection.channel, "so-sndbuf"))] {
        let Some(wanted) = wanted else { continue };
        let limit = fs::read_to_string(format!("/proc/sys/net/core/{setting}")).ok();
        match limit.and_then(|limit| limit.trim().parse::<u64>().ok()) {
            Some(limit) if limit >= wanted => {}
            Some(limit) => {
                return Outcome::Failed(format!(
                    "net.core.{setting} is {limit}, so the kernel will cut a buffer of {wanted} bytes short. Run \
                     `sysctl -w net.core.{setting}={wanted}` on the host, or ask for a smaller buffer"
                ));
            }
            None => {
                return Outcome::Warning(format!("cannot read net.core.{setting}: see that it is at least {wanted}"));
            }
        }
    }
    Outcome::Ok(format!("the kernel allows a receive buffer of {receive} bytes"))
}

/// Checks that Aeron will not have to guess the interface. Whether that exists is for the driver to say, when the
/// channel is tried.
pub fn multicast_interface(channel: &Channel) -> Outcome {
    if let Some(interface) = channel.get("interface") {
        return Outcome::Ok(format!("the channel names interface {interface}"));
    }
    let devices = fs::read_to_string("/proc/net/dev").unwrap_or_default();
    let names = devices.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let advice = "Add interface=ADDRESS/PREFIX to the channel";
    match &names.filter(|&name| name != "lo").collect::<Vec<_>>()[..] {
        [] => Outcome::Warning("there is only loopback, so no other host is reached: bring up an interface".to_owned()),
        [only] => Outcome::Ok(format!("{only} is the only interface")),
        several => Outcome::Warning(format!(
            "Aeron picks one of {} without regard to routes, and the wrong one receives nothing. {advice}",
            several.join(", ")
        )),
    }
}

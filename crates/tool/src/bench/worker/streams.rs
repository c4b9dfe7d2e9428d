//! A stream each way between two workers, over IPC or UDP.

use super::far_end::{self, FarEnd, watch};
use super::handles::{Keys, Receiver, Sender, check_all_arrived, keys};
use super::timing::{self, Outlet};
use crate::bench::control::{Control, Count, Message, PATIENCE};
use crate::bench::figures::Figures;
use crate::bench::task::{End, Route, Stage};
use crate::failure::{Exit, Result};
use aconn_base::deadline::{Backoff, Deadline};
use aconn_shm::{Cnc, counter_type, system_counter};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

const OUTWARD_STREAM_ID: i32 = 1001;
const ECHO_STREAM_ID: i32 = 1002;
/// What the ends of an IPC route tell each other in place of a port.
const NO_PORT: u16 = 1;

fn keys_of(end: &End, udp_channel: &str, stream_id: i32) -> Keys {
    let mut keys =
        keys(&end.driver_directory, if end.route == Route::Ipc { "aeron:ipc" } else { udp_channel }, stream_id);
    keys.insert("launchEmbeddedDriver".to_owned(), (end.route == Route::EmbeddedUdp).into());
    keys
}

/// The port that the kernel has given to the driver's only socket.
fn bound_port(cnc: &Cnc) -> Result<u16> {
    let mut backoff = Backoff::sleeping_until(Deadline::after(PATIENCE));
    loop {
        let mut addresses = cnc.counters_of(counter_type::SOCKET_ADDRESS).map(|socket| socket.socket_key().1);
        match addresses.find_map(|address| address.rsplit_once(':')?.1.parse().ok()) {
            Some(port @ 1..) => return Ok(port),
            _ if backoff.pause() => {}
            _ => return Err(Exit::Unreachable.because("the media driver has opened no UDP port")),
        }
    }
}

struct Streams<'a> {
    end: &'a End,
    other_port: u16,
    cnc: Cnc,
    sender: Sender,
    receiver: Receiver,
}

impl<'a> Streams<'a> {
    /// Each end has its source before the other has its sink, so that no message is sent to nobody.
    fn open(end: &'a End, control: &mut Control, [sent_on, received_on]: [i32; 2]) -> Result<Self> {
        let own_channel = format!("aeron:udp?endpoint={}", SocketAddr::new(end.own, 0));
        let receiver = Receiver::create(keys_of(end, &own_channel, received_on))?;
        let cnc = Cnc::open(end.driver_directory.as_ref()).map_err(|error| Exit::Failed.because(error))?;
        control.send(&Message::Port(if end.route == Route::Ipc { NO_PORT } else { bound_port(&cnc)? }))?;
        let other_port = control.receive_port()?;
        // Without an interface, the sender's socket would be bound to every address of the host.
        let interface = match end.own {
            // The driver knows loopback by one address only.
            IpAddr::V4(address) if address.is_loopback() => "127.0.0.1".to_owned(),
            IpAddr::V4(address) => address.to_string(),
            IpAddr::V6(address) => format!("[{address}]"),
        };
        let channel = format!("aeron:udp?endpoint={}|interface={interface}", SocketAddr::new(end.other, other_port));
        Ok(Self { end, other_port, cnc, sender: Sender::create(&keys_of(end, &channel, sent_on))?, receiver })
    }

    fn retransmits(&self) -> u64 {
        self.cnc.system_counter(system_counter::RETRANSMITS_SENT) as u64
    }
}

impl FarEnd for Streams<'_> {
    fn serve_some(&mut self, control: &mut Control) -> Result<bool> {
        let arrivals = self.receiver.receive()?;
        for _ in 0..arrivals.wanting_echo {
            self.sender.send(false, watch(control, self.end, self.other_port))?;
        }
        Ok(arrivals.messages > 0)
    }

    fn count(&self) -> Count {
        Count { messages: self.receiver.received, retransmits: self.retransmits() }
    }
}

pub fn serve(end: &End, control: &mut Control) -> Result<()> {
    far_end::serve(&mut Streams::open(end, control, [ECHO_STREAM_ID, OUTWARD_STREAM_ID])?, control)
}

struct NearEnd<'a> {
    streams: Streams<'a>,
    control: Control,
}

impl NearEnd<'_> {
    fn round_trip(&mut self) -> Result<()> {
        let Streams { end, other_port, sender, receiver, .. } = &mut self.streams;
        let mut check = watch(&mut self.control, end, *other_port);
        sender.send(true, &mut check)?;
        while receiver.receive()?.messages == 0 {
            check()?;
        }
        Ok(())
    }

    /// Checks the far end's count of messages, and gives the retransmits of both ends so far.
    fn take_stock(&mut self) -> Result<u64> {
        let count = self.control.ask_count()?;
        check_all_arrived(self.streams.sender.sent, count.messages)?;
        Ok(count.retransmits.saturating_add(self.streams.retransmits()))
    }
}

impl Outlet for NearEnd<'_> {
    fn send_some(&mut self, message_length: usize) -> Result<u64> {
        let Streams { end, other_port, sender, .. } = &mut self.streams;
        sender.send_batch(message_length, watch(&mut self.control, end, *other_port))
    }

    /// The far end echoes a message only after all that came before it.
    fn settle(&mut self) -> Result<()> {
        self.round_trip()
    }
}

pub fn measure(end: &End, mut control: Control, row_length: Duration) -> Result<Figures> {
    let streams = Streams::open(end, &mut control, [OUTWARD_STREAM_ID, ECHO_STREAM_ID])?;
    let mut near = NearEnd { streams, control };
    // The first waits for the streams to connect. What is sent again meanwhile says nothing of the network.
    near.round_trip()?;
    let early_retransmits = near.take_stock()?;
    let latency = timing::latency(row_length, || near.round_trip())?;
    let lengths = Stage::Echo(end.route).throughput_lengths().iter();
    let throughput = lengths.map(|&length| timing::throughput(&mut near, length, row_length, u64::MAX));
    let throughput = throughput.collect::<Result<_>>()?;
    let retransmits = near.take_stock()?.saturating_sub(early_retransmits);
    near.control.send(&Message::Done)?;
    Ok(Figures { latency, throughput, retransmits })
}

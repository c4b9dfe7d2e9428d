//! The network's own limits: two blocking UDP sockets, with a datagram for each message.

use super::far_end::{self, FarEnd, watch};
use super::timing::{self, Outlet};
use crate::bench::control::{Control, Count, Message};
use crate::bench::figures::{Figures, Throughput};
use crate::bench::task::{End, LONG, Route, SHORT, Stage};
use crate::failure::{Exit, Failure, Result};
use crate::signals::TICK;
use std::io::{self, ErrorKind};
use std::net::UdpSocket;
use std::time::Duration;

/// A datagram begins with a number of this many bytes. It is echoed unless that is 0.
const NUMBER: usize = 8;
const BURST: u64 = 16;
/// How long the near end waits before it asks again. A longer wait would make a lossy network's limit look worse than it is.
const RESEND_AFTER: Duration = Duration::from_millis(2);

fn failed(error: io::Error) -> Failure {
    Exit::Unreachable.because(format_args!("a UDP socket failed: {error}"))
}

struct Socket {
    socket: UdpSocket,
    other_port: u16,
    buffer: [u8; LONG],
    unechoed: u64,
}

impl Socket {
    fn open(end: &End, control: &mut Control, read_timeout: Duration) -> Result<Self> {
        let socket = UdpSocket::bind((end.own, 0)).map_err(failed)?;
        socket.set_read_timeout(Some(read_timeout)).map_err(failed)?;
        control.send(&Message::Port(socket.local_addr().map_err(failed)?.port()))?;
        let other_port = control.receive_port()?;
        socket.connect((end.other, other_port)).map_err(failed)?;
        Ok(Self { socket, other_port, buffer: [0; LONG], unechoed: 0 })
    }

    /// A datagram that is refused counts as lost. The control connection tells why, if the other end has gone.
    fn send(&self, datagram: &[u8]) -> Result<()> {
        match self.socket.send(datagram) {
            Err(error) if error.kind() != ErrorKind::ConnectionRefused => Err(failed(error)),
            _ => Ok(()),
        }
    }

    /// The number of the next datagram, if one comes within the read timeout.
    fn receive(&mut self) -> Result<Option<u64>> {
        use ErrorKind::{ConnectionRefused, Interrupted, WouldBlock};
        match self.socket.recv(&mut self.buffer) {
            Ok(SHORT..) => Ok(self.buffer.first_chunk().copied().map(u64::from_le_bytes)),
            Err(error) if !matches!(error.kind(), WouldBlock | Interrupted | ConnectionRefused) => Err(failed(error)),
            _ => Ok(None),
        }
    }
}

impl FarEnd for Socket {
    fn serve_some(&mut self, _: &mut Control) -> Result<bool> {
        match self.receive()? {
            None => return Ok(false),
            Some(0) => self.unechoed += 1,
            Some(_) => self.send(&self.buffer[..SHORT])?,
        }
        Ok(true)
    }

    fn count(&self) -> Count {
        Count { messages: self.unechoed, retransmits: 0 }
    }
}

pub fn serve(end: &End, control: &mut Control) -> Result<()> {
    far_end::serve(&mut Socket::open(end, control, TICK)?, control)
}

struct NearEnd<'a> {
    end: &'a End,
    socket: Socket,
    control: Control,
    last_number: u64,
}

impl NearEnd<'_> {
    fn round_trip(&mut self) -> Result<()> {
        self.last_number += 1;
        let mut datagram = [0; SHORT];
        datagram[..NUMBER].copy_from_slice(&self.last_number.to_le_bytes());
        let mut check = watch(&mut self.control, self.end, self.socket.other_port);
        loop {
            self.socket.send(&datagram)?;
            while let Some(number) = self.socket.receive()? {
                if number == self.last_number {
                    return Ok(());
                }
            }
            check()?;
        }
    }
}

impl Outlet for NearEnd<'_> {
    fn send_some(&mut self, message_length: usize) -> Result<u64> {
        (0..BURST).try_for_each(|_| self.socket.send(&[0; LONG][..message_length])).map(|()| BURST)
    }

    fn settle(&mut self) -> Result<()> {
        self.round_trip()
    }
}

pub fn measure(end: &End, mut control: Control, row_length: Duration) -> Result<Figures> {
    let mut near = NearEnd { end, socket: Socket::open(end, &mut control, RESEND_AFTER)?, control, last_number: 0 };
    near.round_trip()?;
    let latency = timing::latency(row_length, || near.round_trip())?;
    let (mut throughput, mut counted) = (Vec::new(), 0);
    for &length in Stage::Echo(Route::Sockets).throughput_lengths() {
        let row = timing::throughput(&mut near, length, row_length, u64::MAX)?;
        let earlier = std::mem::replace(&mut counted, near.control.ask_count()?.messages);
        throughput.push(Throughput { arrived: counted.saturating_sub(earlier).min(row.sent), ..row });
    }
    near.control.send(&Message::Done)?;
    Ok(Figures { latency, throughput, retransmits: 0 })
}

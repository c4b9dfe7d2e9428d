//! `aconn bench --listen`: the far end of one stage for each connection, one at a time.

use super::control::{Control, Message, stranger};
use super::host::Host;
use super::rig::{Limit, Rig};
use super::task::{End, Route, Stage, Task};
use crate::console::say;
use crate::failure::{Exit, Result};
use crate::signals::{Stop, TICK};
use aconn_base::deadline::Deadline;
use aconn_base::os::path_mtu;
use std::io;
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

/// How long a connection has to say what it wants. It is well below the patience of a peer that waits behind it.
const REQUEST_LIMIT: Duration = Duration::from_secs(4);
/// The longest that one connection is served. The longest rows that a peer can choose take half of it.
const STAGE_LIMIT: Duration = Duration::from_secs(30);

pub fn run(address: &str, stop: &Stop) -> Result<()> {
    let bind = || -> io::Result<_> {
        let listener = TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        Ok((listener.local_addr()?, listener))
    };
    let (bound, listener) = bind().map_err(|error| {
        Exit::Failed.because(format_args!("cannot listen on {address}: {error}. Give a free port of this host"))
    })?;
    say(format_args!("listening on {bound}. On the other host, run `aconn bench --peer` with this host and port"));
    while stop.sleep(TICK) {
        let Ok((socket, peer)) = listener.accept() else { continue };
        match serve(socket, stop) {
            Ok(route) => say(format_args!("{peer}: served {}", Stage::Echo(route).name())),
            Err(failure) => say(failure.within(peer).message),
        }
    }
    Ok(())
}

fn serve(socket: TcpStream, stop: &Stop) -> Result<Route> {
    let addresses = || -> io::Result<_> {
        socket.set_nonblocking(true)?;
        socket.set_nodelay(true)?;
        Ok((socket.local_addr()?.ip().to_canonical(), socket.peer_addr()?.ip().to_canonical()))
    };
    let (own, other) = addresses().map_err(|error| Exit::Unreachable.because(error))?;
    let host = Host { path_mtu: path_mtu(&socket), ..Host::read() };
    let (mut control, limit) = (Control::new(socket), Limit { deadline: Deadline::after(REQUEST_LIMIT), stop });
    control.greet(|| limit.check("its greeting"))?;
    let Message::Serve(route @ (Route::Sockets | Route::Udp | Route::EmbeddedUdp)) =
        control.receive(|| limit.check("its request"))?
    else {
        return Err(stranger());
    };
    let mut run_far_end = || {
        let mut rig = Rig::new(Limit { deadline: Deadline::after(STAGE_LIMIT), stop })?;
        let end = End { route, own, other, driver_directory: rig.in_shared_memory("far") };
        if route == Route::Udp {
            rig.start_driver(&end.driver_directory)?;
        }
        control.send(&Message::Serving(host.clone()))?;
        let far = rig.start_worker(&Task::Far { end }, None, control.share()?)?;
        rig.finish(far)
    };
    run_far_end().map(|_| route).inspect_err(|failure| control.send_failure(failure))
}

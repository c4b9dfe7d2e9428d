//! Runs the stages in turn, within the time that a run has.

use super::control::{Control, Message, PATIENCE, stranger};
use super::figures::Figures;
use super::host::{Disk, Host};
use super::rig::{Limit, Rig};
use super::task::{End, Route, Stage, Task};
use crate::console::say;
use crate::failure::{Exit, Failure, Result};
use crate::signals::{Stop, TICK};
use aconn_base::deadline::Deadline;
use aconn_base::os::path_mtu;
use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpStream, ToSocketAddrs};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::{Duration, Instant};

pub const DEFAULT_ROW_MILLIS: u64 = 2000;
/// With the clean-up after it, this is under a minute. It grows with rows that are longer than by default.
const RUN_LIMIT: Duration = Duration::from_secs(55);
/// The time that is kept for each later stage, in lengths of a row. A stage that is stuck cannot take that.
const ROWS_IN_A_STAGE: f64 = 2.75;
const CONNECT_LIMIT: Duration = Duration::from_secs(4);

const ON_THIS_HOST: [Stage; 7] = [
    Stage::Echo(Route::Sockets),
    Stage::Echo(Route::Ipc),
    Stage::Echo(Route::Udp),
    Stage::Echo(Route::EmbeddedUdp),
    Stage::Disk,
    Stage::Recording,
    Stage::UnsyncedRecording,
];
const TO_A_PEER: [Stage; 3] = [Stage::Echo(Route::Sockets), Stage::Echo(Route::Udp), Stage::Echo(Route::EmbeddedUdp)];

pub struct Plan {
    pub row_length: Duration,
    pub directory: Option<PathBuf>,
    pub jar: Option<PathBuf>,
    pub peer: Option<String>,
}

impl Plan {
    fn directory(&self) -> &Path {
        self.directory.as_deref().unwrap_or(".".as_ref())
    }
}

pub struct Peer {
    pub address: SocketAddr,
    pub host: Host,
}

#[derive(Default)]
pub struct Survey {
    pub host: Host,
    pub peer: Option<Peer>,
    pub disk: Option<Disk>,
    /// The figures of each stage, or why it has none.
    pub stages: BTreeMap<Stage, Result<Figures, String>>,
    /// What the run exits with: a loss of messages, or else the first failure.
    pub failure: Option<Failure>,
}

/// Why a stage has no figures.
enum Absence {
    /// It needs what this host does not have, such as Java. That is no failure.
    Unavailable(String),
    Failed(Failure),
}

impl From<Failure> for Absence {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

pub fn run(plan: &Plan, stop: &Stop) -> Survey {
    let stages: &[Stage] = if plan.peer.is_some() { &TO_A_PEER } else { &ON_THIS_HOST };
    let disk = plan.peer.is_none().then(|| Disk::read(plan.directory()));
    let mut survey = Survey { host: Host::read(), disk, ..Survey::default() };
    let stretch = plan.row_length.div_duration_f64(Duration::from_millis(DEFAULT_ROW_MILLIS)).max(1.0);
    let end = Instant::now() + RUN_LIMIT.mul_f64(stretch);
    for (index, &stage) in stages.iter().enumerate() {
        let kept_for_later = plan.row_length.mul_f64(ROWS_IN_A_STAGE * (stages.len() - index - 1) as f64);
        let time = end.saturating_duration_since(Instant::now() + kept_for_later);
        // Each further stage would wait for the same peer in vain.
        let lost_peer = survey.failure.as_ref().filter(|it| plan.peer.is_some() && it.exit == Exit::Unreachable);
        let outcome = match lost_peer {
            Some(failure) => Err(failure.clone().into()),
            None => survey.measure(stage, plan, Limit { deadline: Deadline::after(time), stop }),
        };
        let outcome = outcome.map_err(|absence| match absence {
            _ if stop.is_asked() => "interrupted".to_owned(),
            Absence::Unavailable(reason) => reason,
            Absence::Failed(failure) => {
                if survey.failure.is_none() || failure.exit == Exit::Lost {
                    survey.failure = Some(failure.clone().within(plan.peer.as_deref().unwrap_or(stage.name())));
                }
                failure.message
            }
        });
        survey.stages.insert(stage, outcome);
    }
    survey
}

impl Survey {
    pub fn figures(&self, stage: Stage) -> Option<&Figures> {
        self.stages.get(&stage)?.as_ref().ok()
    }

    pub fn retransmits(&self) -> u64 {
        self.stages.values().flatten().fold(0, |sum, figures| sum.saturating_add(figures.retransmits))
    }

    fn measure(&mut self, stage: Stage, plan: &Plan, limit: Limit) -> Result<Figures, Absence> {
        limit.check("the earlier rows")?;
        say(format_args!("measuring {}", stage.name()));
        let (mut rig, row_length) = (Rig::new(limit)?, plan.row_length);
        let worker = match stage {
            Stage::Echo(route) => {
                let (control, own, other) = match &plan.peer {
                    Some(address) => self.ask_peer(address, route, limit)?,
                    None => start_far_end(&mut rig, route)?,
                };
                let driver_directory = rig.in_shared_memory(if route == Route::Ipc { "far" } else { "near" });
                if route == Route::Udp {
                    rig.start_driver(&driver_directory)?;
                }
                let task = Task::Near { end: End { route, own, other, driver_directory }, row_length };
                rig.start_worker(&task, None, control.share()?)?
            }
            Stage::Disk => {
                let directory = make_directory_on_disk(&mut rig, plan)?;
                rig.start_worker(&Task::Disk { row_length }, Some(&directory), Stdio::null())?
            }
            Stage::Recording | Stage::UnsyncedRecording => {
                let directory = make_directory_on_disk(&mut rig, plan)?;
                let driver_directory = start_archive(&mut rig, stage, &directory, plan)?;
                let task = Task::Record { stage, driver_directory, row_length };
                rig.start_worker(&task, Some(&directory), Stdio::null())?
            }
        };
        let unreadable = |error| Exit::Failed.because(format_args!("the figures cannot be read: {error}"));
        Ok(serde_json::from_str(&rig.finish(worker)?).map_err(unreadable)?)
    }

    /// Has the peer start a far end. Gives the connection to that, this host's address and the peer's.
    fn ask_peer(&mut self, address: &str, route: Route, limit: Limit) -> Result<(Control, IpAddr, IpAddr)> {
        // A name may have several hosts, and every stage must measure the same one.
        let socket = connect(self.peer.as_ref().map_or(address.to_owned(), |peer| peer.address.to_string()), limit)?;
        let addresses = || -> io::Result<_> {
            socket.set_nonblocking(true)?;
            socket.set_nodelay(true)?;
            Ok((socket.local_addr()?, socket.peer_addr()?))
        };
        let (own, other) = addresses().map_err(|error| Exit::Unreachable.because(error))?;
        self.host.path_mtu = path_mtu(&socket);
        let (mut control, deadline) = (Control::new(socket), Deadline::after(PATIENCE));
        control.greet(|| match deadline.has_passed() {
            true => Err(Exit::Unreachable.because(format_args!(
                "no greeting came in {PATIENCE:?}: it is no `aconn bench --listen`, or is busy with another peer"
            ))),
            false => limit.check("the peer"),
        })?;
        control.send(&Message::Serve(route))?;
        let Message::Serving(host) = control.receive(|| limit.check("the peer"))? else { return Err(stranger()) };
        self.peer.get_or_insert(Peer { address: other, host });
        Ok((control, own.ip().to_canonical(), other.ip().to_canonical()))
    }
}

/// Another thread looks the name up, since neither a signal nor a deadline ends that.
fn connect(address: String, limit: Limit) -> Result<TcpStream> {
    let (sender, receiver) = mpsc::channel();
    let try_each = move || {
        let mut outcome = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in address.to_socket_addrs()? {
            outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_LIMIT));
        }
        outcome
    };
    std::thread::spawn(move || _ = sender.send(try_each()));
    let deadline = Deadline::after(PATIENCE);
    let outcome = loop {
        match receiver.recv_timeout(TICK) {
            Ok(outcome) => break outcome,
            Err(_) if deadline.has_passed() => break Err(io::ErrorKind::TimedOut.into()),
            Err(_) => limit.check("the peer")?,
        }
    };
    let advice = "Run `aconn bench --listen` on that host, and let TCP and UDP pass between the two";
    outcome.map_err(|error| Exit::Unreachable.because(format_args!("cannot connect: {error}. {advice}")))
}

/// As `ask_peer`, on this host.
fn start_far_end(rig: &mut Rig, route: Route) -> Result<(Control, IpAddr, IpAddr)> {
    let connect = || -> io::Result<_> {
        let (near, far) = UnixStream::pair()?;
        near.set_nonblocking(true)?;
        far.set_nonblocking(true)?;
        Ok((Control::new(near), Control::new(far)))
    };
    let (near, far) = connect().map_err(|error| Exit::Failed.because(error))?;
    let loopback = IpAddr::from(Ipv4Addr::LOCALHOST);
    let end = End { route, own: loopback, other: loopback, driver_directory: rig.in_shared_memory("far") };
    if matches!(route, Route::Ipc | Route::Udp) {
        rig.start_driver(&end.driver_directory)?;
    }
    rig.start_worker(&Task::Far { end }, None, far.share()?)?;
    Ok((near, loopback, loopback))
}

fn make_directory_on_disk(rig: &mut Rig, plan: &Plan) -> Result<PathBuf, Absence> {
    rig.make_directory(plan.directory()).map_err(|failure| match plan.directory {
        Some(_) => Absence::Failed(failure),
        None => Absence::Unavailable(format!("{}. Name another with --dir", failure.message)),
    })
}

/// Gives the directory of its driver.
fn start_archive(rig: &mut Rig, stage: Stage, directory: &Path, plan: &Plan) -> Result<String, Absence> {
    if cfg!(not(feature = "archive")) {
        return Err(Absence::Unavailable("this build of the tool is live-only".to_owned()));
    }
    let driver_directory = rig.in_shared_memory("driver");
    let started = rig.start_archive(&driver_directory, |command| {
        command.arg("--archive-dir").arg(directory.join("archive"));
        command.args((stage == Stage::UnsyncedRecording).then_some("--no-sync"));
        if let Some(jar) = &plan.jar {
            command.arg("--jar").arg(jar);
        }
    });
    let is_not_installed =
        |message: &str| ["there is no java", "there is no jar"].iter().any(|it| message.starts_with(it));
    match started {
        Ok(()) => Ok(driver_directory),
        Err(failure) if is_not_installed(&failure.message) => Err(Absence::Unavailable(failure.message)),
        Err(failure) => Err(Absence::Failed(failure)),
    }
}

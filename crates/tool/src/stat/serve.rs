//! `aconn stat --listen`: `/metrics` and `/healthz`.

use super::families::Families;
use super::health::{Limits, live_driver};
use super::mishaps::TotalsHistory;
use super::sample::Sample;
use super::sequencer::Sequencer;
use super::watchers::Watchers;
use crate::attach::directory_of_running;
use crate::console::say;
use crate::failure::{Exit, Result};
use crate::signals::{Stop, TICK};
use aconn_base::config::Connection;
use aconn_base::report::{lock, printable};
use aconn_shm::Cnc;
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::net::TcpListener;
use tokio::task::JoinHandle;
use tokio::time::timeout;

const MAX_REQUEST_BYTES: usize = 16 * 1024;
const CONNECTION_LIFE: Duration = Duration::from_secs(10);
/// Beyond this many connections, the oldest is closed, so that those which send nothing cannot use up the descriptors.
const MAX_CONNECTIONS: usize = 256;

pub fn address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim().trim_start_matches(':').parse::<u16>() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = text.trim().to_socket_addrs().map_err(|error| format!("expected PORT or HOST:PORT: {error}"))?;
    found.min_by_key(SocketAddr::is_ipv6).ok_or("it has no address".to_owned())
}

pub struct Exporter {
    connection: Connection,
    /// Where the driver was at the last request. Finding an embedded Archive's costs too much to do more often.
    directory: Mutex<Option<PathBuf>>,
    limits: Limits,
    mishaps: Mutex<TotalsHistory>,
}

impl Exporter {
    pub fn new(connection: Connection, limits: Limits) -> Self {
        let directory = Mutex::new(directory_of_running(&connection).ok());
        Self { connection, directory, limits, mishaps: Mutex::default() }
    }

    /// Found afresh each time, so that a dead driver is noticed and a restarted one followed.
    fn driver(&self) -> Result<Cnc, String> {
        let directory = directory_of_running(&self.connection)?;
        *lock(&self.directory) = Some(directory.clone());
        live_driver(&directory, self.connection.driver_timeout)
    }

    fn look_for_mishaps(&self) {
        if let Some(directory) = &*lock(&self.directory) {
            lock(&self.mishaps).look(directory);
        }
    }

    /// A line for each problem.
    fn problems(&self) -> Vec<String> {
        let cnc = match self.driver() {
            Ok(cnc) => cnc,
            Err(cause) => return vec![format!("driver: {cause}")],
        };
        let (handles, watchers) = (Sample::take(&cnc).handles, Watchers::read(&cnc));
        let of_handles = handles.iter().flat_map(|handle| handle.problems(self.limits.poll_age));
        let of_member = Sequencer::read(&cnc).and_then(|member| member.problem(self.limits));
        of_handles.chain(watchers.problems(self.limits)).chain(of_member).collect()
    }

    fn metrics(&self) -> String {
        let mut families = Families::of(self.driver().ok().as_ref(), self.limits);
        self.look_for_mishaps();
        lock(&self.mishaps).add_to(&mut families);
        families.into_text()
    }

    fn answer<B>(&self, request: &Request<B>) -> Response<String> {
        let (status, body) = match request.uri().path() {
            _ if ![Method::GET, Method::HEAD].contains(request.method()) => {
                (StatusCode::METHOD_NOT_ALLOWED, String::new())
            }
            "/metrics" => (StatusCode::OK, self.metrics()),
            "/healthz" => match &self.problems()[..] {
                [] => (StatusCode::OK, "ok\n".to_owned()),
                problems => {
                    (StatusCode::SERVICE_UNAVAILABLE, problems.iter().map(|line| printable(line) + "\n").collect())
                }
            },
            _ => (StatusCode::NOT_FOUND, "There are /metrics and /healthz.\n".to_owned()),
        };
        let response = Response::builder().status(status).header(header::ALLOW, "GET, HEAD");
        let response = response.header(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8");
        response.body(body).expect("the headers are valid")
    }

    pub fn serve(self, address: SocketAddr) -> Result<()> {
        let (stop, exporter) = (Stop::on_signal(), Arc::new(self));
        let refuse = |error| Exit::Failed.because(format_args!("cannot listen on {address}: {error}"));
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(refuse)?.block_on(async {
            let listener = TcpListener::bind(address).await.map_err(refuse)?;
            say(format_args!("serving /metrics and /healthz on http://{}", listener.local_addr().map_err(refuse)?));
            let mut open = VecDeque::<JoinHandle<()>>::new();
            while !stop.is_asked() {
                // An embedded driver can come and go between two scrapes.
                exporter.look_for_mishaps();
                let Ok(accepted) = timeout(TICK, listener.accept()).await else { continue };
                open.retain(|connection| !connection.is_finished());
                if accepted.is_err() || open.len() == MAX_CONNECTIONS {
                    open.pop_front().inspect(JoinHandle::abort);
                }
                match accepted {
                    Ok((stream, _)) => open.push_back(tokio::spawn(exporter.clone().serve_one(stream))),
                    Err(_) => tokio::time::sleep(TICK).await,
                }
            }
            Ok(())
        })
    }

    async fn serve_one(self: Arc<Self>, stream: tokio::net::TcpStream) {
        let service =
            hyper::service::service_fn(|request| std::future::ready(Ok::<_, Infallible>(self.answer(&request))));
        let mut server = http1::Builder::new();
        let connection = server
            .keep_alive(false)
            .half_close(true)
            .max_buf_size(MAX_REQUEST_BYTES)
            .serve_connection(TokioIo::new(stream), service);
        _ = timeout(CONNECTION_LIFE, connection).await;
    }
}

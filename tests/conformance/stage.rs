//! The servers that scenarios run on: those that all share, and those of one scenario, which it may break.

use crate::config;
use crate::events::Variables;
use crate::scenario::Scenario;
use std::sync::Mutex;
use support::sequencer::Sequencer;
use support::streams::{crash, freeze};
use support::*;

const PATIENT_ARCHIVE: &str = "-Daeron.archive.connect.timeout=60s";
/// Every host plays at once, which is more than Aeron's defaults allow.
const ROOMY_ARCHIVE: [&str; 4] = [
    PATIENT_ARCHIVE,
    "-Daeron.archive.max.concurrent.recordings=500",
    "-Daeron.archive.max.concurrent.replays=500",
    "-Daeron.archive.segment.file.length=64k",
];
const ROOMY_CLUSTER: [&str; 2] = ["aeron.cluster.max.sessions=100", "aeron.cluster.session.timeout=60s"];

/// Short terms save giving memory to hundreds of logs. A host that a busy machine holds up is not dropped.
fn driver_settings() -> Value {
    let patience = 2 * PATIENCE.as_millis() as u64;
    json!({
        "termBufferLength": 256 << 10, "ipcTermBufferLength": 256 << 10,
        "clientLivenessMillis": patience, "imageLivenessMillis": patience,
    })
}

fn directory_of(site: &Site) -> String {
    site.directory().to_str().unwrap().to_owned()
}

pub struct SharedServers {
    pub variables: Variables,
    _cluster: Option<Cluster>,
    _sequencer: Option<Sequencer>,
    _archive_and_driver: [Process; 2],
    _site: Site,
}

impl SharedServers {
    /// Starts a sequencer or a cluster only if one of `scenarios` uses it.
    pub fn start(scenarios: &[Scenario]) -> Self {
        let is_used = |variable| scenarios.iter().any(|scenario| scenario.mentions(variable));
        let mut sequencer = is_used("$sequencer").then(|| Sequencer::of(1).with(&[PATIENT_ARCHIVE]));
        sequencer.iter_mut().for_each(|sequencer| sequencer.spawn(0));
        let site = Site::new();
        let driver = site.c_driver(driver_settings());
        let archive = site.archive(&[&["--attach"], &ROOMY_ARCHIVE[..]].concat());
        let cluster = is_used("$cluster").then(|| Cluster::single(&ROOMY_CLUSTER));

        let mut variables = Variables::new();
        let mut set = |name: &str, value| variables.insert(name.to_owned(), value);
        set("driver", directory_of(&site));
        set("any_port", ANY_PORT.to_owned());
        if let Some(sequencer) = &sequencer {
            sequencer.leader();
            set("sequencer", sequencer.members());
        }
        if let Some(cluster) = &cluster {
            set("cluster", cluster.endpoints_of([0]));
        }
        Self {
            variables,
            _cluster: cluster,
            _sequencer: sequencer,
            _archive_and_driver: [archive, driver],
            _site: site,
        }
    }
}

/// One scenario's own servers. Each is started, and ends, on that scenario's thread.
pub struct OwnServers {
    pub variables: Variables,
    cluster: Option<Cluster>,
    archive: Option<Process>,
    driver: Option<Process>,
    archive_address: Option<String>,
    site: Site,
}

impl OwnServers {
    pub fn beside(shared: &SharedServers) -> Self {
        let variables = shared.variables.clone();
        Self { variables, cluster: None, archive: None, driver: None, archive_address: None, site: Site::new() }
    }

    fn set(&mut self, variable: &str, value: String) {
        self.variables.insert(variable.to_owned(), value);
    }

    /// Plays a step that begins with "the".
    pub fn act(&mut self, arguments: &[String]) {
        let words = Vec::from_iter(arguments.iter().map(String::as_str).filter(|word| !word.contains('=')));
        // JVMs that start together would starve the servers that are running.
        static STARTING_JVMS: Mutex<()> = Mutex::new(());
        let _turn = matches!(words[..], ["archive" | "cluster", "starts"]).then(|| STARTING_JVMS.lock());
        match words[..] {
            ["driver", "starts"] => {
                let mut settings = driver_settings();
                config::apply(&mut settings, arguments);
                self.driver = Some(self.site.c_driver(settings));
                self.set("driver", directory_of(&self.site));
            }
            ["driver", "is", "killed"] => crash(&self.site, self.driver.take().unwrap()),
            ["driver", "freezes"] => freeze(self.driver.as_ref().unwrap()),
            ["driver", "thaws"] => self.driver.as_ref().unwrap().signal(libc::SIGCONT),
            ["archive", "starts"] => {
                let address = self.archive_address.get_or_insert_with(endpoint).clone();
                let attach = self.driver.iter().map(|_| "--attach");
                let arguments = Vec::from_iter(attach.chain(["--udp", &address]).chain(ROOMY_ARCHIVE));
                self.archive = Some(self.site.archive(&arguments));
                self.set("own_archive", format!("aeron:udp?endpoint={address}"));
            }
            ["archive", "stops"] => self.archive.take().unwrap().terminate(),
            ["archive", "is", "killed"] => self.archive = None,
            ["cluster", "starts"] => {
                let cluster = Cluster::of(3, AERON_VERSION, &[SLOW_ELECTIONS, &ROOMY_CLUSTER].concat()).started();
                self.set("own_cluster", cluster.endpoints_of(0..3));
                self.cluster = Some(cluster);
            }
            ["leader", "is", "killed"] => {
                let cluster = self.cluster.as_mut().unwrap();
                cluster.kill(cluster.await_leader());
                let leader = cluster.await_leader();
                self.set("leader", leader.to_string());
            }
            _ => panic!("no server can do {arguments:?}"),
        }
    }
}

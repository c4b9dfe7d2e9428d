//! What a lane works with.

use super::outputs::Outputs;
use super::survey::Survey;
use aconn_archives::watched::Catalogue;
use aconn_archives::{PublicationId, Reading};
use aconn_base::config::{Connection, SourceConfig};
use std::time::{Duration, Instant};

pub(super) struct Context<'a> {
    pub now: Instant,
    pub config: &'a SourceConfig,
    pub connection: &'a Connection,
    pub catalogue: &'a mut Catalogue,
    pub reading: &'a mut Reading,
    pub out: &'a mut Outputs,
    pub survey: &'a mut Survey,
    /// The source's create is waiting for this lane, and fails with it.
    pub is_creating: bool,
    /// So many notices wait for the host that it is sent no more.
    pub is_backed_up: bool,
    /// The source catches up if this lane goes live.
    pub is_last_behind: bool,

    /// The finished publications whose bookmarks the model no longer needs.
    pub spare: Vec<PublicationId>,
}

impl Context<'_> {
    pub fn timeout(&self) -> Duration {
        self.connection.archive.timeout_millis.millis()
    }

    /// There is more to do at once.
    pub fn wake(&mut self) {
        self.out.wake_at(self.now);
    }
}

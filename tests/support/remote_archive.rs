//! An Archive with a driver of its own, which is reached over UDP.

use super::*;

pub struct RemoteArchive {
    process: Option<Process>,
    pub site: Site,
    /// Where it takes requests.
    pub address: String,
}

impl RemoteArchive {
    /// Its segments are 64 KiB, or a term if that is longer.
    pub fn new() -> Self {
        let mut archive = Self { process: None, site: Site::new(), address: endpoint() };
        archive.start();
        archive
    }

    pub fn start(&mut self) {
        self.process = Some(self.site.archive(&["--udp", &self.address, "-Daeron.archive.segment.file.length=64k"]));
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn control(&self) -> Value {
        control_at(&self.address)
    }

    /// For a handle on its own driver.
    pub fn local(&self, stream_id: i32) -> Value {
        with(&self.site.external(), json!({"channel": "aeron:ipc?term-length=64k", "streamId": stream_id}))
    }
}

//! `launchEmbeddedArchive`: an Archive beside the host.

mod fixture;
mod host;
mod recording;
mod refusals;
mod tool;

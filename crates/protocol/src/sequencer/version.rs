//! Which rule is in force. Members state that in Aeron's `appVersion`, which each leader writes into the log.

/// The major number says that a cluster is a sequencer, and the minor is the version of its rule.
pub const APP_VERSION: i32 = 0x00A5_0100;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum VersionFault {
    #[error("this cluster is not one that aconn sequencer runs. To read another cluster's log, use clusterLog")]
    NotASequencer,
    #[error("the sequencer follows version {0} of its protocol, which is newer than this library: upgrade the library")]
    Newer(u8),
}

/// Whether `Table` has the rule of a log with this `appVersion`.
pub fn check_app_version(app_version: i32) -> Result<(), VersionFault> {
    let ([_, major, minor, _], [_, our_major, our_minor, _]) = (app_version.to_be_bytes(), APP_VERSION.to_be_bytes());
    if major != our_major {
        Err(VersionFault::NotASequencer)
    } else if minor > our_minor {
        Err(VersionFault::Newer(minor))
    } else {
        Ok(())
    }
}

//! The Cluster client's function.

use super::boundary::{Handle, config_bytes, creating, place_for};
use super::sink::SinkHandle;
use super::source::SourceHandle;
use aconn_base::config::ClusterConfig;
use std::ffi::c_char;

/// Opens a session with an Aeron Cluster, from one JSON object of at most 64 KiB. Any thread. Since ABI 1.1.
///
/// Returns ACONN_OK once the session is open. `*ingress` then sends to the cluster's service, and `*egress` reads its
/// replies. The caller owns both, and the session ends when both are closed. The cluster acknowledges nothing: after
/// NEW_LEADER or SESSION_LEFT, any message that the service has not answered may be lost.
///
/// On failure both are NULL, and `error`, which may be NULL, holds the cause, terminated and cut to fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn aconn_cluster_connect(
    config_json: *const c_char,
    ingress: *mut *mut SinkHandle,
    egress: *mut *mut SourceHandle,
    error: *mut c_char,
    error_capacity: usize,
) -> i32 {
    let attempt = || {
        // SAFETY: the host keeps to the header.
        let (ingress, egress, json) =
            unsafe { (place_for(ingress, "ingress"), place_for(egress, "egress"), config_bytes(config_json)) };
        let (ingress, egress) = (ingress?, egress?);
        let (sink, source) = aconn_core::cluster::connect(ClusterConfig::from_json(json?)?)?;
        *ingress = Handle::open(sink.report().clone(), sink).cast();
        *egress = Handle::open(source.report().clone(), source).cast();
        Ok(())
    };
    // SAFETY: the host keeps to the header.
    unsafe { creating(error, error_capacity, attempt) }
}

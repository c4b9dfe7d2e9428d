//! Hands the log to Java. Java's threads fetch the lines, so the log's own thread is never attached to the JVM.
//!
//! Each class loader that has a handle open runs one such reader. A handle's lines begin with its name, and go to the
//! reader that has claimed that name. Any other line goes to whichever takes it first.

use crate::boundary::config_bytes;
use crate::logging::{ACONN_LOG_DEBUG, set_destination};
use aconn_base::config::{ClusterConfig, SinkConfig, SourceConfig};
use aconn_base::logging::Level;
use aconn_base::report::lock;
use jni_sys::{JNIEnv, jclass, jint, jlong, jobject};
use std::collections::VecDeque;
use std::ptr::null_mut;
use std::sync::{Condvar, Mutex, Once, PoisonError};
use std::time::Duration;

/// The oldest claim is forgotten to make room for another.
const MAX_CLAIMS: usize = 4096;
const MAX_LINES: usize = 16;
/// Once the tray has been full for this long, any reader may take its lines.
const PATIENCE: Duration = Duration::from_secs(1);

struct Claim {
    name: String,
    reader: jlong,
}

struct Line {
    /// Its level, as one byte, and then its text.
    bytes: Vec<u8>,
    /// The only reader that may take it.
    addressee: Option<jlong>,
}

struct Tray {
    lines: VecDeque<Line>,
    /// The newest comes first.
    claims: VecDeque<Claim>,
    /// The readers that have been told to end, and have yet to hear it.
    dismissed: Vec<jlong>,
}

impl Tray {
    fn next_for(&self, reader: jlong) -> Option<usize> {
        self.lines.iter().position(|line| line.addressee.is_none_or(|addressee| addressee == reader))
    }
}

static TRAY: Mutex<Tray> = Mutex::new(Tray { lines: VecDeque::new(), claims: VecDeque::new(), dismissed: Vec::new() });
static TRAY_CHANGED: Condvar = Condvar::new();

pub fn send_to_java() {
    static REDIRECTION: Once = Once::new();
    REDIRECTION.call_once(|| set_destination(Some(Box::new(put_in_tray)), ACONN_LOG_DEBUG));
}

/// While Java takes no lines they stay in the log's own queue, which is bounded and counts what it drops.
fn put_in_tray(level: Level, text: &str) {
    let is_full = |tray: &mut Tray| tray.lines.len() == MAX_LINES;
    let (mut tray, _) =
        TRAY_CHANGED.wait_timeout_while(lock(&TRAY), PATIENCE, is_full).unwrap_or_else(PoisonError::into_inner);
    if is_full(&mut tray) {
        // A logger that is stuck must not silence the other class loaders.
        tray.lines.iter_mut().for_each(|line| line.addressee = None);
        TRAY_CHANGED.notify_all();
        tray = TRAY_CHANGED.wait_while(tray, is_full).unwrap_or_else(PoisonError::into_inner);
    }
    let is_about = |claim: &&Claim| text.strip_prefix(&claim.name).is_some_and(|rest| rest.starts_with(": "));
    let addressee = tray.claims.iter().find(is_about).map(|claim| claim.reader);
    tray.lines.push_back(Line { bytes: [&[level as u8], text.as_bytes()].concat(), addressee });
    TRAY_CHANGED.notify_all();
}

fn take_from_tray(reader: jlong) -> Option<Vec<u8>> {
    let is_idle = |tray: &mut Tray| tray.next_for(reader).is_none() && !tray.dismissed.contains(&reader);
    let mut tray = TRAY_CHANGED.wait_while(lock(&TRAY), is_idle).unwrap_or_else(PoisonError::into_inner);
    let Some(index) = tray.next_for(reader) else {
        tray.dismissed.retain(|&other| other != reader);
        tray.claims.retain(|claim| claim.reader != reader);
        return None;
    };
    TRAY_CHANGED.notify_all();
    tray.lines.remove(index).map(|line| line.bytes)
}

/// Waits for a line. Null once `reader` is dismissed, or with an exception pending if the Java heap is full.
pub unsafe extern "system" fn next_line(env: *mut JNIEnv, _: jclass, reader: jlong) -> jobject {
    let Some(line) = take_from_tray(reader) else { return null_mut() };
    // SAFETY: the JVM gave this thread's `env`, and the array is as long as the line.
    unsafe {
        let array = ((**env).v1_4.NewByteArray)(env, line.len() as jint);
        if !array.is_null() {
            ((**env).v1_4.SetByteArrayRegion)(env, array, 0, line.len() as jint, line.as_ptr().cast());
        }
        array
    }
}

/// Gives `reader` the lines of the handle that is about to be made from `config`. `kind` is a `LogReader.Subject`.
pub unsafe extern "system" fn claim_lines(_: *mut JNIEnv, _: jclass, reader: jlong, config: jlong, kind: jint) {
    let parse = |json| match kind {
        0 => SourceConfig::from_json(json).map(|source| source.connection()),
        1 => SinkConfig::from_json(json).map(|sink| sink.connection()),
        _ => ClusterConfig::from_json(json).map(|cluster| cluster.sink().connection()),
    };
    // SAFETY: the binding gave terminated text.
    let Ok(connection) = unsafe { config_bytes(config as _) }.and_then(parse) else { return };
    let claims = &mut lock(&TRAY).claims;
    claims.retain(|claim| claim.name != connection.name || claim.reader != reader);
    claims.push_front(Claim { name: connection.name, reader });
    claims.truncate(MAX_CLAIMS);
}

pub extern "system" fn dismiss_reader(_: *mut JNIEnv, _: jclass, reader: jlong) {
    lock(&TRAY).dismissed.push(reader);
    TRAY_CHANGED.notify_all();
}

//! Hands the log to Java. Java's threads fetch the lines, so the log's own thread is never attached to the JVM.
//!
//! Each class loader that has a handle open runs one such reader, and a line goes to whichever takes it first.

use crate::logging::{ACONN_LOG_DEBUG, set_destination};
use aconn_base::logging::Level;
use aconn_base::report::lock;
use jni_sys::{JNIEnv, jclass, jint, jlong, jobject};
use std::ptr::null_mut;
use std::sync::{Condvar, Mutex, Once, PoisonError};

struct Tray {
    /// Its level, as one byte, and then its text.
    line: Option<Vec<u8>>,
    /// The readers that have been told to end, and have yet to hear it.
    dismissed: Vec<jlong>,
}

static TRAY: Mutex<Tray> = Mutex::new(Tray { line: None, dismissed: Vec::new() });
static TRAY_CHANGED: Condvar = Condvar::new();

pub fn send_to_java() {
    static REDIRECTION: Once = Once::new();
    REDIRECTION.call_once(|| set_destination(Some(Box::new(put_in_tray)), ACONN_LOG_DEBUG));
}

/// While Java takes no lines they stay in the log's own queue, which is bounded and counts what it drops.
fn put_in_tray(level: Level, text: &str) {
    let emptied = TRAY_CHANGED.wait_while(lock(&TRAY), |tray| tray.line.is_some());
    emptied.unwrap_or_else(PoisonError::into_inner).line = Some([&[level as u8], text.as_bytes()].concat());
    TRAY_CHANGED.notify_all();
}

fn take_from_tray(reader: jlong) -> Option<Vec<u8>> {
    let is_idle = |tray: &mut Tray| tray.line.is_none() && !tray.dismissed.contains(&reader);
    let mut tray = TRAY_CHANGED.wait_while(lock(&TRAY), is_idle).unwrap_or_else(PoisonError::into_inner);
    if tray.line.is_none() {
        tray.dismissed.retain(|&other| other != reader);
    }
    TRAY_CHANGED.notify_all();
    tray.line.take()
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

pub extern "system" fn dismiss_reader(_: *mut JNIEnv, _: jclass, reader: jlong) {
    lock(&TRAY).dismissed.push(reader);
    TRAY_CHANGED.notify_all();
}

//! The JNI entry: the C ABI as the static methods of `aconn.Jni`, with every argument and result as a `long`.
//!
//! Nothing here runs Java code once the library is loaded. A Java thread fetches log lines, so the log's thread is never attached to the JVM.

use super::boundary::config_bytes;
use super::cluster::aconn_cluster_connect;
use super::logging::{ACONN_LOG_DEBUG, set_destination};
use super::sink::*;
use super::source::*;
use super::{ACONN_ABI_MAJOR, ACONN_ABI_MINOR};
use aconn_base::config::{ClusterConfig, SinkConfig};
use aconn_base::os::file_in_memory;
use aconn_launcher::{Jar, carry_jar};
use jni_sys::{JNI_ERR, JNI_OK, JNI_VERSION_1_8, JNIEnv, JNINativeMethod, JavaVM, jclass, jint, jlong, jobject};
use once_cell::sync::Lazy;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;
use std::sync::mpsc::{Receiver, sync_channel};
use std::sync::{Mutex, PoisonError};

/// Each line is its level, as one byte, and then its text.
static LOG_LINES: Lazy<Mutex<Receiver<Vec<u8>>>> = Lazy::new(|| {
    // While Java takes no lines they stay in the log's own queue, which is bounded and counts what it drops.
    let (sender, receiver) = sync_channel(0);
    let enqueue = move |level: aconn_base::logging::Level, text: &str| {
        _ = sender.send([&[level as u8], text.as_bytes()].concat())
    };
    set_destination(Some(Box::new(enqueue)), ACONN_LOG_DEBUG);
    Mutex::new(receiver)
});

/// Waits for a line. Null, with an exception pending, if the Java heap is full.
unsafe extern "system" fn next_log_line(env: *mut JNIEnv, _: jclass) -> jobject {
    let Ok(line) = LOG_LINES.lock().unwrap_or_else(PoisonError::into_inner).recv() else { return null_mut() };
    // SAFETY: the JVM gave this thread's `env`, and the array is as long as the line.
    unsafe {
        let array = ((**env).v1_4.NewByteArray)(env, line.len() as jint);
        if !array.is_null() {
            ((**env).v1_4.SetByteArrayRegion)(env, array, 0, line.len() as jint, line.as_ptr().cast());
        }
        array
    }
}

unsafe extern "system" fn address_of(env: *mut JNIEnv, _: jclass, buffer: jobject) -> jlong {
    // SAFETY: the JVM gave this thread's `env` and a live reference.
    unsafe { ((**env).v1_4.GetDirectBufferAddress)(env, buffer) as jlong }
}

extern "system" fn abi_version(_: *mut JNIEnv, _: jclass) -> jint {
    super::aconn_abi_version() as jint
}

/// Registering again costs nothing, so each call does.
extern "system" fn membarrier(_: *mut JNIEnv, _: jclass) -> bool {
    [libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED, libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED]
        .into_iter()
        // SAFETY: the call takes no pointers.
        .all(|command| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) } == 0)
}

/// Writes the three numbers of `aconn.SinkTraits`, for a configuration from which a sink has been created.
unsafe extern "system" fn sink_traits(_: *mut JNIEnv, _: jclass, config: jlong, is_cluster: bool, out: jlong) {
    let parse = |json| {
        if is_cluster { ClusterConfig::from_json(json).map(|it| it.sink()) } else { SinkConfig::from_json(json) }
    };
    // SAFETY: the binding gave terminated text.
    let Ok(sink) = unsafe { config_bytes(config as _) }.and_then(parse) else { return };
    let close_timeout = sink.close_timeout_millis.0;
    let driver = sink.driver.clone().unwrap_or_default().resolved();
    let linger = driver.linger_millis.filter(|_| sink.launches_driver() && !sink.channel.is_ipc());
    let traits = [sink.producer_id.is_some().into(), close_timeout, linger.map_or(0, |it| it.0.min(close_timeout))];
    // SAFETY: the binding gave aligned room for three numbers.
    unsafe { (out as *mut [i64; 3]).write(traits) }
}

/// Keeps a copy of Aeron's jar, which the binding carries within its own. False if there is no memory for it.
unsafe extern "system" fn carry_aeron_jar(_: *mut JNIEnv, _: jclass, address: jlong, length: jint) -> bool {
    // SAFETY: the binding gave this many bytes.
    let jar = unsafe { std::slice::from_raw_parts(address as *const u8, length as usize) };
    file_in_memory(jar).map(|file| carry_jar(Jar::Open(file))).is_ok()
}

fn method(name: &'static CStr, signature: &'static CStr, function: *mut c_void) -> JNINativeMethod {
    JNINativeMethod { name: name.as_ptr().cast_mut(), signature: signature.as_ptr().cast_mut(), fnPtr: function }
}

macro_rules! long {
    ($argument:ident) => {
        "J"
    };
}

macro_rules! forward {
    ($($function:ident($($argument:ident),*);)*) => {
        [$({
            unsafe extern "system" fn forward(_: *mut JNIEnv, _: jclass, $($argument: jlong),*) -> jlong {
                // SAFETY: the binding keeps to the header.
                jlong::from(unsafe { $function($($argument as _),*) })
            }
            let name = const { aconn_base::error::c_text(concat!(stringify!($function), "\0")) };
            let signature = const { aconn_base::error::c_text(concat!("(", $(long!($argument),)* ")J\0")) };
            method(name, signature, forward as *mut c_void)
        }),*]
    };
}

fn methods() -> Vec<JNINativeMethod> {
    let mut methods = Vec::from(forward! {
        aconn_source_create(config, out, error, capacity);
        aconn_source_start_complete(source);
        aconn_source_poll(source, events, capacity);
        aconn_source_wait(source, nanos);
        aconn_source_fd(source);
        aconn_source_checkpoint(source, done, text, capacity);
        aconn_source_metrics(source, out, size);
        aconn_source_last_error(source, text, capacity);
        aconn_source_close(source);
        aconn_sink_create(config, out, error, capacity);
        aconn_sink_await_connected(sink, nanos);
        aconn_sink_offer(sink, data, length);
        aconn_sink_offer_value(sink, data, length, value);
        aconn_sink_resume_value(sink, value);
        aconn_sink_try_offer(sink, data, length);
        aconn_sink_offer_batch(sink, messages, count);
        aconn_sink_flush(sink, nanos);
        aconn_sink_receipt(sink);
        aconn_sink_await_receipt(sink, receipt, nanos);
        aconn_sink_set_caller(sink, id);
        aconn_sink_metrics(sink, out, size);
        aconn_sink_last_error(sink, text, capacity);
        aconn_sink_close(sink);
        aconn_cluster_connect(config, ingress, egress, error, capacity);
    });
    methods.extend([
        method(c"abiVersion", c"()I", abi_version as *mut c_void),
        method(c"addressOf", c"(Ljava/nio/ByteBuffer;)J", address_of as *mut c_void),
        method(c"membarrier", c"()Z", membarrier as *mut c_void),
        method(c"sinkTraits", c"(JZJ)V", sink_traits as *mut c_void),
        method(c"carryAeronJar", c"(JI)Z", carry_aeron_jar as *mut c_void),
        method(c"nextLogLine", c"()[B", next_log_line as *mut c_void),
    ]);
    methods
}

/// The ABI version that the jar was built for, from its class `aconn.Abi`.
///
/// # Safety
/// `env` is this thread's, with no exception pending, and `abi` is a live reference.
unsafe fn version_of_jar(env: *mut JNIEnv, abi: jclass) -> String {
    // SAFETY: the caller's promise. The exception for a missing field is cleared before the next call.
    let [major, minor] = [c"ABI_MAJOR", c"ABI_MINOR"].map(|name| unsafe {
        let field = ((**env).v1_4.GetStaticFieldID)(env, abi, name.as_ptr(), c"I".as_ptr());
        ((**env).v1_4.ExceptionClear)(env);
        (!field.is_null()).then(|| ((**env).v1_4.GetStaticIntField)(env, abi, field))
    });
    // Jars have stated both numbers since 1.2.
    major.zip(minor).map_or("1.1 or earlier".into(), |(major, minor)| format!("{major}.{minor}"))
}

/// Makes `System.load` throw.
///
/// # Safety
/// `env` is this thread's, with no exception pending.
unsafe fn refuse(env: *mut JNIEnv, reason: &str) -> jint {
    let reason = CString::new(reason).unwrap_or_default();
    // SAFETY: the caller's promise. If the class cannot be had, that exception is thrown instead.
    unsafe {
        let error = ((**env).v1_4.FindClass)(env, c"java/lang/UnsatisfiedLinkError".as_ptr());
        if !error.is_null() {
            ((**env).v1_4.ThrowNew)(env, error, reason.as_ptr());
        }
    }
    JNI_ERR
}

/// Called by `System.load`. A JVM without the binding, which uses the C ABI in its own way, is left as it was.
#[unsafe(no_mangle)]
unsafe extern "system" fn JNI_OnLoad(vm: *mut JavaVM, _: *mut c_void) -> jint {
    let (mut env, methods) = (null_mut::<JNIEnv>(), methods());
    // SAFETY: the JVM gave `vm` on an attached thread, and each method has the signature that it is registered with.
    unsafe {
        if ((**vm).v1_4.GetEnv)(vm, (&raw mut env).cast(), JNI_VERSION_1_8) != JNI_OK {
            return JNI_ERR;
        }
        let abi = ((**env).v1_4.FindClass)(env, c"aconn/Abi".as_ptr());
        if abi.is_null() {
            ((**env).v1_4.ExceptionClear)(env);
            return JNI_VERSION_1_8;
        }
        let (jar, library) = (version_of_jar(env, abi), format!("{ACONN_ABI_MAJOR}.{ACONN_ABI_MINOR}"));
        if jar != library {
            let mismatch = format!("the aconn jar has ABI version {jar} and its native library has {library}");
            return refuse(env, &format!("{mismatch}: take both from one release, or leave out -Daconn.library"));
        }
        let class = ((**env).v1_4.FindClass)(env, c"aconn/Jni".as_ptr());
        if class.is_null()
            || ((**env).v1_4.RegisterNatives)(env, class, methods.as_ptr(), methods.len() as jint) != JNI_OK
        {
            return JNI_ERR;
        }
    }
    Lazy::force(&LOG_LINES);
    JNI_VERSION_1_8
}

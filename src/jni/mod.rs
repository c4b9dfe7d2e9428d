//! The JNI entry: the C ABI as the static methods of `aconn.Jni`, with every argument and result as a `long`.
//!
//! Nothing here runs Java code, or keeps a reference to a class, so no class loader stays alive for the library's sake.

mod anchor;
mod log;
mod sink;

use super::boundary::config_bytes;
use super::cluster::aconn_cluster_connect;
use super::receipts::*;
use super::sink::*;
use super::source::*;
use super::{ACONN_ABI_MAJOR, ACONN_ABI_MINOR};
use aconn_base::config::{ClusterConfig, SinkConfig};
use aconn_base::os::file_in_memory;
use aconn_launcher::{Jar, carry_jar};
use jni_sys::{JNI_ERR, JNI_OK, JNI_VERSION_1_8, JNIEnv, JNINativeMethod, JavaVM, jclass, jint, jlong, jobject};
use sink::*;
use std::ffi::{CStr, CString, c_void};
use std::ptr::null_mut;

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

/// Writes the four numbers of `aconn.SinkTraits`, for a configuration from which a sink has been created.
unsafe extern "system" fn sink_traits(_: *mut JNIEnv, _: jclass, config: jlong, is_cluster: bool, out: jlong) {
    let parse = |json| {
        if is_cluster { ClusterConfig::from_json(json).map(|it| it.sink()) } else { SinkConfig::from_json(json) }
    };
    // SAFETY: the binding gave terminated text.
    let Ok(sink) = unsafe { config_bytes(config as _) }.and_then(parse) else { return };
    let close_timeout = sink.close_timeout_millis.0;
    let driver = sink.driver.clone().unwrap_or_default().resolved();
    let linger = driver.linger_millis.filter(|_| sink.launches_driver() && !sink.channel.is_ipc());
    let linger = linger.map_or(0, |it| it.0.min(close_timeout));
    let traits = [sink.producer_id.is_some().into(), close_timeout, linger, sink.offer_timeout_nanos.0];
    // SAFETY: the binding gave aligned room for four numbers.
    unsafe { (out as *mut [i64; 4]).write(traits) }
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

/// A C function: its method for JNI, and its own address for Panama.
struct Function {
    method: JNINativeMethod,
    name: &'static CStr,
    address: *const c_void,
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
            Function { method: method(name, signature, forward as *mut c_void), name, address: $function as *const c_void }
        }),*]
    };
}

fn functions() -> Vec<Function> {
    Vec::from(forward! {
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
        aconn_sink_continue_offer(sink, offer, nanos);
        aconn_sink_offer_value_quickly(sink, data, length, value);
        aconn_sink_resume_value(sink, value);
        aconn_sink_try_offer(sink, data, length);
        aconn_sink_send_quickly(sink, data, length, receipt);
        aconn_sink_claim(sink, length, out);
        aconn_sink_commit(sink);
        aconn_sink_abort(sink);
        aconn_sink_offer_batch(sink, messages, count);
        aconn_sink_flush(sink, nanos);
        aconn_sink_receipt(sink);
        aconn_sink_receipt_in_turn(sink);
        aconn_sink_await_receipt(sink, receipt, nanos);
        aconn_sink_set_caller(sink, id);
        aconn_sink_metrics(sink, out, size);
        aconn_sink_last_error(sink, text, capacity);
        aconn_sink_close(sink);
        aconn_sink_open_receipts(sink, out);
        aconn_receipts_await_quietly(receipts, receipt, nanos);
        aconn_receipts_cause(receipts, receipt, text, capacity);
        aconn_receipts_close(receipts);
        aconn_cluster_connect(config, ingress, egress, error, capacity);
    })
}

/// 0 if there is none of that name. Panama's own lookup sees only what the caller's class loader has loaded.
unsafe extern "system" fn address_of_function(_: *mut JNIEnv, _: jclass, name: jlong) -> jlong {
    // SAFETY: the binding gave terminated text.
    let name = unsafe { CStr::from_ptr(name as _) };
    functions().iter().find(|function| function.name == name).map_or(0, |function| function.address as jlong)
}

/// False, with an exception pending, if the class lacks one of the methods.
///
/// # Safety
/// `env` is this thread's, `class` is a live reference, and each method has the signature that it is given with.
unsafe fn register(env: *mut JNIEnv, class: jclass, methods: &[JNINativeMethod]) -> bool {
    // SAFETY: the caller's promise.
    unsafe { ((**env).v1_4.RegisterNatives)(env, class, methods.as_ptr(), methods.len() as jint) == JNI_OK }
}

/// Gives one class loader's `aconn.Jni` its methods, whatever that class is now called.
unsafe extern "system" fn bind(env: *mut JNIEnv, _: jclass, class: jclass) {
    let mut methods = Vec::from_iter(functions().into_iter().map(|function| function.method));
    methods.extend([
        method(c"addressOf", c"(Ljava/nio/ByteBuffer;)J", address_of as *mut c_void),
        method(c"addressOfFunction", c"(J)J", address_of_function as *mut c_void),
        method(c"membarrier", c"()Z", membarrier as *mut c_void),
        method(c"sinkTraits", c"(JZJ)V", sink_traits as *mut c_void),
        method(c"carryAeronJar", c"(JI)Z", carry_aeron_jar as *mut c_void),
        method(c"nextLogLine", c"(J)[B", log::next_line as *mut c_void),
        method(c"claimLogLines", c"(JJI)V", log::claim_lines as *mut c_void),
        method(c"dismissLogReader", c"(J)V", log::dismiss_reader as *mut c_void),
    ]);
    // SAFETY: the JVM gave this thread's `env` and a live reference, and the signatures are those of the functions.
    if unsafe { register(env, class, &methods) } {
        log::send_to_java();
    }
}

/// A jar from before ABI 1.2 calls this first. Without it, that jar would fail with no word of the cause.
#[unsafe(no_mangle)]
unsafe extern "system" fn Java_aconn_Jni_abiVersion(env: *mut JNIEnv, _: jclass) -> jint {
    let reason = format!(
        "the aconn jar has ABI version 1.1 or earlier and its native library has {ACONN_ABI_MAJOR}.{ACONN_ABI_MINOR}: \
         take both from one release, or leave out -Daconn.library"
    );
    let reason = CString::new(reason).unwrap_or_default();
    // SAFETY: the JVM gave this thread's `env`. If the class cannot be had, that exception is thrown instead.
    unsafe {
        let error = ((**env).v1_4.FindClass)(env, c"java/lang/UnsatisfiedLinkError".as_ptr());
        if !error.is_null() {
            ((**env).v1_4.ThrowNew)(env, error, reason.as_ptr());
        }
    }
    0
}

/// Called by `System.load`. A JVM without the binding, which uses the C ABI in its own way, gains only an unused class.
#[unsafe(no_mangle)]
unsafe extern "system" fn JNI_OnLoad(vm: *mut JavaVM, _: *mut c_void) -> jint {
    let methods = [
        method(anchor::ABI_VERSION.0, anchor::ABI_VERSION.1, abi_version as *mut c_void),
        method(anchor::BIND.0, anchor::BIND.1, bind as *mut c_void),
    ];
    let mut env = null_mut::<JNIEnv>();
    // SAFETY: the JVM gave `vm` on an attached thread, and each method has the signature that it is registered with.
    unsafe {
        if ((**vm).v1_4.GetEnv)(vm, (&raw mut env).cast(), JNI_VERSION_1_8) != JNI_OK {
            return JNI_ERR;
        }
        let class = anchor::define(env);
        if !class.is_null() && register(env, class, &methods) { JNI_VERSION_1_8 } else { JNI_ERR }
    }
}

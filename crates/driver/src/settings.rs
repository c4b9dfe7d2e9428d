//! Gives the `driver` object's settings to Aeron.

use super::sys;
use aconn_base::config::{DriverConfig, IdleStrategy, ThreadingMode};
use aconn_base::error::Result;
use std::ffi::c_int;

/// Whether `Sleep` takes the place of Aeron's idle strategy. `config` is resolved.
pub(super) fn sleeps_until_woken(config: &DriverConfig) -> bool {
    config.threading_mode == Some(ThreadingMode::Shared) && config.idle_strategy == Some(IdleStrategy::Backoff)
}

/// # Safety
/// `context` is open, and no driver uses it yet.
pub(super) unsafe fn configure(
    context: *mut sys::aeron_driver_context_t,
    config: &DriverConfig,
    check: &dyn Fn(c_int) -> Result<()>,
) -> Result<()> {
    macro_rules! set {
        ($($setter:ident = $value:expr;)*) => {$(
            if let Some(value) = Option::from($value) {
                // SAFETY: the caller's promise. Aeron copies strings.
                check(unsafe { sys::$setter(context, value) })?;
            }
        )*};
    }
    let nanos = |millis: i64| millis as u64 * 1_000_000;
    let threading = config.threading_mode.map(|mode| match mode {
        ThreadingMode::Shared => sys::aeron_threading_mode_enum::AERON_THREADING_MODE_SHARED,
        ThreadingMode::SharedNetwork => sys::aeron_threading_mode_enum::AERON_THREADING_MODE_SHARED_NETWORK,
        ThreadingMode::Dedicated => sys::aeron_threading_mode_enum::AERON_THREADING_MODE_DEDICATED,
    });
    let backoff = (c"backoff", c"10-20-1us-1ms");
    let (idle, idle_arguments) = match config.idle_strategy {
        None | Some(IdleStrategy::Backoff) => backoff,
        Some(IdleStrategy::Sleep) => (c"sleep-ns", c"1ms"),
        Some(IdleStrategy::Yield) => (c"yield", c""),
        Some(IdleStrategy::Spin) => (c"spin", c""),
    };
    let vectors = config.messages_per_send.map(|count| count.0 as u32);
    let client_liveness = config.client_liveness_millis.map(|millis| nanos(millis.0));
    set! {
        // Aeron starts in the staging directory. It must not delete the driver's directory at shutdown, since by then
        // that may be another driver's.
        aeron_driver_context_set_dir_delete_on_start = true;
        aeron_driver_context_set_dir_delete_on_shutdown = false;
        aeron_driver_context_set_dir_warn_if_exists = false;
        // A sparse log on a full file system is a SIGBUS at some later write.
        aeron_driver_context_set_term_buffer_sparse_file = false;
        aeron_driver_context_set_perform_storage_checks = true;
        aeron_driver_context_set_low_file_store_warning_threshold = 0u64;
        // Sessions end on this timer, and a close waits for some of its ticks.
        aeron_driver_context_set_timer_interval_ns = nanos(20);
        aeron_driver_context_set_threading_mode = threading;
        aeron_driver_context_set_shared_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_shared_idle_strategy = idle.as_ptr();
        aeron_driver_context_set_sharednetwork_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_sharednetwork_idle_strategy = idle.as_ptr();
        aeron_driver_context_set_sender_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_sender_idle_strategy = idle.as_ptr();
        aeron_driver_context_set_receiver_idle_strategy_init_args = idle_arguments.as_ptr();
        aeron_driver_context_set_receiver_idle_strategy = idle.as_ptr();
        // On a thread of its own the conductor is off the message path, and is not worth a core.
        aeron_driver_context_set_conductor_idle_strategy_init_args = backoff.1.as_ptr();
        aeron_driver_context_set_conductor_idle_strategy = backoff.0.as_ptr();
        aeron_driver_context_set_term_buffer_length = config.term_buffer_length.map(|length| length.size());
        aeron_driver_context_set_ipc_term_buffer_length = config.ipc_term_buffer_length.map(|length| length.size());
        aeron_driver_context_set_mtu_length = config.mtu_length.map(|length| length.size());
        aeron_driver_context_set_ipc_mtu_length = config.ipc_mtu_length.map(|length| length.size());
        aeron_driver_context_set_socket_so_rcvbuf = config.socket_buffer_length.map(|length| length.size());
        aeron_driver_context_set_rcv_initial_window_length = config.receiver_window_length.map(|length| length.size());
        aeron_driver_context_set_sender_io_vector_capacity = vectors;
        aeron_driver_context_set_receiver_io_vector_capacity = vectors;
        aeron_driver_context_set_network_publication_max_messages_per_send = vectors;
        aeron_driver_context_set_publication_linger_timeout_ns = config.linger_millis.map(|millis| nanos(millis.0));
        aeron_driver_context_set_image_liveness_timeout_ns = config.image_liveness_millis.map(|millis| nanos(millis.0));
        aeron_driver_context_set_client_liveness_timeout_ns = client_liveness;
        // Aeron requires the unblock timeout to be longer than the client liveness timeout.
        aeron_driver_context_set_publication_unblock_timeout_ns = client_liveness.map(|liveness| liveness / 2 * 3);
    }
    Ok(())
}

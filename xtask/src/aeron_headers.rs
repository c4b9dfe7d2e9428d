//! Generates the constants and offsets of Aeron's C headers that `rusteron-client`'s bindings lack.
//!
//! The C compiler works them out, in a small program that prints them as Rust. To add one, add its name to a list here.

use crate::Generated;
use crate::aeron_source::output_of;
use std::fs;
use std::path::Path;
use std::process::Command;

const OUTPUT: &str = "crates/shm/src/headers.rs";

const HEADERS: &[&str] = &[
    "aeron_cnc_file_descriptor.h",
    "command/aeron_control_protocol.h",
    "concurrent/aeron_broadcast_descriptor.h",
    "concurrent/aeron_counters_manager.h",
    "concurrent/aeron_distinct_error_log.h",
    "concurrent/aeron_logbuffer_descriptor.h",
    "concurrent/aeron_rb.h",
    "protocol/aeron_udp_protocol.h",
];

/// The Archive's error codes are in no header, but at the top of this file.
const ARCHIVE_CLIENT: &str = "aeron-archive/src/main/c/client/aeron_archive_client.c";

/// A module's name, the prefix of its macros, their type in Rust, and the rest of their names.
const CONSTANTS: &[(&str, &str, &str, &[&str])] = &[
    (
        "archive_error_code",
        "ARCHIVE_ERROR_CODE_",
        "i64",
        &[
            "GENERIC",
            "ACTIVE_LISTING",
            "ACTIVE_RECORDING",
            "ACTIVE_SUBSCRIPTION",
            "UNKNOWN_SUBSCRIPTION",
            "UNKNOWN_RECORDING",
            "UNKNOWN_REPLAY",
            "MAX_REPLAYS",
            "MAX_RECORDINGS",
            "INVALID_EXTENSION",
            "AUTHENTICATION_REJECTED",
            "STORAGE_SPACE",
            "UNKNOWN_REPLICATION",
            "UNAUTHORISED_ACTION",
            "REPLICATION_CONNECTION_FAILURE",
            "EMPTY_RECORDING",
            "INVALID_POSITION",
        ],
    ),
    (
        "command",
        "AERON_COMMAND_",
        "i32",
        &[
            "ADD_PUBLICATION",
            "REMOVE_PUBLICATION",
            "ADD_EXCLUSIVE_PUBLICATION",
            "ADD_SUBSCRIPTION",
            "REMOVE_SUBSCRIPTION",
            "CLIENT_KEEPALIVE",
            "ADD_DESTINATION",
            "ADD_COUNTER",
            "CLIENT_CLOSE",
            "ADD_RCV_DESTINATION",
            "REJECT_IMAGE",
        ],
    ),
    (
        "response",
        "AERON_RESPONSE_",
        "i32",
        &[
            "ON_ERROR",
            "ON_AVAILABLE_IMAGE",
            "ON_PUBLICATION_READY",
            "ON_OPERATION_SUCCESS",
            "ON_UNAVAILABLE_IMAGE",
            "ON_EXCLUSIVE_PUBLICATION_READY",
            "ON_SUBSCRIPTION_READY",
            "ON_COUNTER_READY",
            "ON_CLIENT_TIMEOUT",
            "ON_PUBLICATION_ERROR",
        ],
    ),
    ("driver_error_code", "AERON_ERROR_CODE_", "i32", &["CHANNEL_ENDPOINT_ERROR"]),
    ("endpoint_status", "AERON_COUNTER_CHANNEL_ENDPOINT_STATUS_", "i64", &["INITIALIZING", "ERRORED"]),
    ("frame_flag", "AERON_DATA_HEADER_", "u8", &["BEGIN_FLAG", "END_FLAG"]),
    ("frame_type", "AERON_HDR_TYPE_", "u16", &["PAD", "DATA", "ERR", "SETUP", "RSP_SETUP"]),
    ("message_type", "AERON_", "i32", &["RB_PADDING_MSG_TYPE_ID", "BROADCAST_PADDING_MSG_TYPE_ID"]),
    (
        "length",
        "AERON_",
        "usize",
        &[
            "BROADCAST_RECORD_ALIGNMENT",
            "CNC_VERSION_AND_META_DATA_LENGTH",
            "ERROR_LOG_RECORD_ALIGNMENT",
            "FRAME_ALIGNMENT",
            "LOGBUFFER_META_DATA_LENGTH",
            "RB_ALIGNMENT",
        ],
    ),
];

/// The name of each `aeron_NAME_t`, and the fields whose offsets are wanted.
const STRUCTS: &[(&str, &[&str])] = &[
    ("broadcast_descriptor", &["tail_intent_counter", "tail_counter"]),
    ("broadcast_record_descriptor", &["length", "msg_type_id"]),
    ("error_log_entry", &["length", "observation_count", "last_observation_timestamp"]),
    ("local_sockaddr_key_layout", &["channel_status_id", "local_sockaddr_len"]),
    (
        "rb_descriptor",
        &["tail_position", "head_cache_position", "head_position", "correlation_counter", "consumer_heartbeat"],
    ),
    ("rb_record_descriptor", &["length", "msg_type_id"]),
    ("stream_position_counter_key_layout", &["registration_id", "session_id", "stream_id", "channel_length"]),
    // Commands. Each begins with the first of these.
    ("correlated_command", &["client_id", "correlation_id"]),
    ("counter_command", &["type_id"]),
    ("destination_command", &["registration_id", "channel_length"]),
    ("publication_command", &["stream_id", "channel_length"]),
    ("remove_publication_command", &["registration_id"]),
    ("remove_subscription_command", &["registration_id"]),
    ("subscription_command", &["registration_correlation_id", "stream_id", "channel_length"]),
    // Responses.
    ("client_timeout", &["client_id"]),
    ("counter_update", &["correlation_id", "counter_id"]),
    ("error_response", &["offending_command_correlation_id", "error_code", "error_message_length"]),
    ("image_buffers_ready", &["correlation_id", "session_id", "subscriber_registration_id", "subscriber_position_id"]),
    ("image_message", &["correlation_id", "subscription_registration_id"]),
    ("operation_succeeded", &["correlation_id"]),
    ("publication_buffers_ready", &["correlation_id", "registration_id", "session_id", "position_limit_counter_id"]),
    ("publication_error", &["registration_id", "error_message_length"]),
    ("subscription_ready", &["correlation_id", "channel_status_indicator_id"]),
];

/// `aeron` is Aeron's source tree.
pub fn file(aeron: &Path) -> Generated {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let (source, program) = (directory.path().join("print.c"), directory.path().join("print"));
    fs::write(&source, printing_program(aeron)).expect("the directory is writable");
    let mut compiler = Command::new("cc");
    output_of(compiler.arg("-I").arg(aeron.join("aeron-client/src/main/c")).arg(&source).arg("-o").arg(&program));
    Generated::new(OUTPUT, output_of(&mut Command::new(program)))
}

fn printing_program(aeron: &Path) -> String {
    let mut program = vec!["#include <stddef.h>".to_owned(), "#include <stdio.h>".to_owned()];
    program.extend(HEADERS.iter().map(|header| format!("#include <{header}>")));
    let archive_client = fs::read_to_string(aeron.join(ARCHIVE_CLIENT)).expect("Aeron has a C client of the Archive");
    program.extend(archive_client.lines().filter(|it| it.starts_with("#define ARCHIVE_ERROR_CODE_")).map(String::from));

    let print = |line: &str| format!("puts({line:?});");
    let print_constant = |name: &str, rust_type: &str, value: String| {
        format!(r#"printf("    pub const {name}: {rust_type} = %lld;\n", (long long)({value}));"#)
    };
    program.push("int main(void) {".into());
    program.push(print("//! Generated by `cargo xtask` from Aeron's C headers. Do not edit."));
    for (module, prefix, rust_type, names) in CONSTANTS {
        program.push(print(&format!("\n/// `{prefix}*`.\npub mod {module} {{")));
        program.extend(names.iter().map(|name| print_constant(name, rust_type, format!("{prefix}{name}"))));
        program.push(print("}"));
    }
    for (name, fields) in STRUCTS {
        program.push(print(&format!("\n/// The size of `aeron_{name}_t`, and offsets in it.\npub mod {name} {{")));
        program.push(print_constant("SIZE", "usize", format!("sizeof(aeron_{name}_t)")));
        for field in *fields {
            program.push(print_constant(&field.to_uppercase(), "usize", format!("offsetof(aeron_{name}_t, {field})")));
        }
        program.push(print("}"));
    }
    program.push("}\n".into());
    program.join("\n")
}

//! `aconn._native`: the hot paths, and all that must be safe whatever Python code does. The rest is in `aconn/`.

mod buffers;
mod caller;
mod columns;
mod decoding;
mod delivery;
mod delivery_type;
mod event;
mod gathering;
mod handle;
mod hearing;
mod schema;
mod sink;
mod source;
mod table;
mod table_stream;
mod termination;
mod unsent;
mod writing;

use aconn_base::config::{ClusterConfig, Mode};
use aconn_base::logging::{Level, set_destination};
use aconn_launcher::{Jar, carry_jar, carry_java};
use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;

/// Opens a Cluster session in two handles that are not yet open.
#[pyfunction]
fn connect_cluster(py: Python, json: &str, sink: &sink::Sink, source: &source::Source) -> PyResult<()> {
    let mut config = ClusterConfig::from_json(json).map_err(|error| handle::refuse_keywords(py, error))?;
    let terms = sink::Terms::take(&mut config.offer_timeout_nanos.0, config.close_timeout_millis.millis());
    let (ingress, egress) = handle::create(py, move || aconn_core::cluster::connect(config))?;
    sink.adopt(py, ingress, terms).and(source.adopt(py, egress, Mode::Live))
}

/// Sends the library's log to `handler`, or with None to standard error.
#[pyfunction]
fn set_log_handler(py: Python, handler: Option<Py<PyAny>>) {
    let level = if handler.is_some() { Level::Info } else { Level::Warn };
    let forward = |handler: Py<PyAny>| {
        Box::new(move |level: Level, text: &str| {
            Python::try_attach(|py| {
                handler.call1(py, (level as i32, text)).map_err(|it| it.write_unraisable(py, None))
            });
        }) as _
    };
    // It waits for the previous handler, which may be waiting for the interpreter.
    py.detach(|| set_destination(handler.map(forward), Some(level)));
}

/// Names the jar and the Java that were installed with this package, for an Archive.
#[pyfunction]
fn carry(jar: Option<PathBuf>, java: Option<PathBuf>) {
    jar.map(Jar::At).into_iter().for_each(carry_jar);
    java.into_iter().for_each(carry_java);
}

/// Runs the `aconn` tool, and returns its exit code.
#[pyfunction]
fn run_tool(py: Python, arguments: Vec<OsString>) -> u8 {
    py.detach(|| aconn_tool::main(arguments))
}

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        caller::TaskId, carry, columns::Columns, columns::PartialRead, connect_cluster, event::Event, run_tool,
        schema::Schema, set_log_handler, sink::Flush, sink::Sink, source::Source, table::Table,
        table_stream::TableStream, termination::call_on_main_thread, termination::limit_wait_for_sigterm_handler,
        writing::Offer,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn add_delivery(module: &Bound<PyModule>) -> PyResult<()> {
        module.add("Delivery", super::delivery_type::get(module.py())?)
    }
}

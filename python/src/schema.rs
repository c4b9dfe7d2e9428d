//! An SBE schema that has been read.

use crate::handle::raise;
use aconn_base::error::Status;
use pyo3::prelude::*;
use std::path::PathBuf;
use std::sync::Arc;

/// An SBE schema, read once from its XML file. Where a schema is asked for, the file's path does as well.
#[pyclass(frozen, module = "aconn")]
pub struct Schema(Arc<aconn_tables::Schema>);

impl Schema {
    /// `given` is a `Schema` or a path.
    pub fn extract(given: &Bound<PyAny>) -> PyResult<Arc<aconn_tables::Schema>> {
        match given.cast::<Self>() {
            Ok(schema) => Ok(schema.get().0.clone()),
            Err(_) => Self::new(given.py(), given.extract()?).map(|schema| schema.0),
        }
    }
}

#[pymethods]
impl Schema {
    #[new]
    fn new(py: Python, path: PathBuf) -> PyResult<Self> {
        let read = py.detach(|| aconn_tables::Schema::read(&path));
        read.map(|schema| Self(Arc::new(schema)))
            .map_err(|error| raise(py, Status::InvalidConfig.because(error.to_string())))
    }

    /// The names of its messages.
    #[getter]
    fn templates(&self) -> Vec<&str> {
        self.0.template_names().collect()
    }
}

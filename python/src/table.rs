//! An Arrow table, which other libraries take through Arrow's C stream interface.

use aconn_tables::{Columns, FFI_ArrowArrayStream, RecordBatch, c_stream};
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyCapsule};

/// The capsule releases the stream, unless a consumer has moved it out.
pub fn capsule(py: Python, stream: FFI_ArrowArrayStream) -> PyResult<Bound<PyCapsule>> {
    PyCapsule::new_with_value(py, stream, c"arrow_array_stream")
}

/// Decoded messages. pyarrow, Polars and DuckDB take it as it is, any number of times, and share its memory.
#[pyclass(frozen, module = "aconn")]
pub struct Table {
    pub columns: Columns,
    pub batches: Vec<RecordBatch>,
}

#[pymethods]
impl Table {
    /// The interface lets a table keep its own types, whatever is requested.
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        drop(requested_schema);
        capsule(py, c_stream(self.columns.clone(), self.batches.clone().into_iter().map(Ok)))
    }

    /// A DataFrame on the same memory, in which an integer column with nulls stays exact. It needs pyarrow.
    fn to_pandas(this: Bound<Self>) -> PyResult<Bound<PyAny>> {
        let py = this.py();
        let keywords = [("types_mapper", py.import("pandas")?.getattr("ArrowDtype")?)].into_py_dict(py)?;
        py.import("pyarrow")?.call_method1("table", (this,))?.call_method("to_pandas", (), Some(&keywords))
    }

    #[getter]
    fn column_names(&self) -> Vec<&str> {
        self.columns.fields().iter().map(|field| field.name().as_str()).collect()
    }

    fn __len__(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    fn __repr__(&self) -> String {
        format!("Table({} rows of {})", self.__len__(), self.column_names().join(", "))
    }
}

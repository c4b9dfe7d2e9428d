//! Python's objects as the bytes and numbers that a sink takes. Whatever would arrive as something else is refused.

use pyo3::exceptions::{PyException, PyTypeError};
use pyo3::prelude::*;
use pyo3::sync::{MutexExt, PyOnceLock};
use pyo3::types::{PyBytes, PyMemoryView, PyString, PyType};
use pyo3::{ffi, intern};
use std::borrow::Cow;
use std::ffi::{CStr, c_char};
use std::marker::PhantomData;
use std::sync::{Mutex, PoisonError};

/// Bytes as they are, text as UTF-8, and any other buffer as a copy.
#[inline(always)]
pub fn payload<'a, 'py>(data: &'a Bound<'py, PyAny>) -> PyResult<Cow<'a, Bound<'py, PyBytes>>> {
    match data.cast_exact::<PyBytes>() {
        Ok(bytes) => Ok(Cow::Borrowed(bytes)),
        Err(_) => to_bytes(data).map(Cow::Owned),
    }
}

fn to_bytes<'py>(data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyBytes>> {
    match data.cast::<PyString>() {
        Ok(text) => text.encode_utf8(),
        Err(_) => Buffer::checked(data)?.copy(),
    }
}

/// A sort of buffer that `aconn._buffers` has passed, and need not see again.
struct PlainKind {
    owner: Py<PyType>,
    item_size: usize,
    format: Box<[u8]>,
}

/// A program has few kinds. The oldest makes way.
const MAX_PLAIN_KINDS: usize = 64;

/// An object's buffer. PyO3's own type refuses scalars and records, and takes big-endian numbers for this machine's.
struct Buffer<'py> {
    py: Python<'py>,
    /// Boxed, since an exporter may point into it.
    view: Box<ffi::Py_buffer>,
}

impl<'py> Buffer<'py> {
    /// Fails for a buffer that holds pointers, or has masked items.
    fn checked(data: &Bound<'py, PyAny>) -> PyResult<Self> {
        static PLAIN_KINDS: Mutex<Vec<PlainKind>> = Mutex::new(Vec::new());
        static CHECK: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let (py, buffer) = (data.py(), Self::get(data)?);
        let (owner, item_size, format) = (buffer.owner_type(data)?, buffer.item_size(), buffer.format());
        let kinds = || PLAIN_KINDS.lock_py_attached(py).unwrap_or_else(PoisonError::into_inner);
        let is_known =
            kinds().iter().any(|it| owner.is(&it.owner) && it.item_size == item_size && *it.format == *format);
        if !is_known && CHECK.import(py, "aconn._buffers", "check")?.call1((data,))?.is_truthy()? {
            let mut kinds = kinds();
            let oldest = (kinds.len() == MAX_PLAIN_KINDS).then(|| kinds.remove(0));
            kinds.push(PlainKind { owner: owner.unbind(), item_size, format: format.into() });
            // Letting go of a type can run Python code, so the lock goes first.
            drop((kinds, oldest));
        }
        Ok(buffer)
    }

    fn get(data: &Bound<'py, PyAny>) -> PyResult<Self> {
        let mut view = Box::new(ffi::Py_buffer::new());
        // SAFETY: the object is alive, and `view` stays where it is until it is released.
        match unsafe { ffi::PyObject_GetBuffer(data.as_ptr(), &raw mut *view, ffi::PyBUF_FULL_RO) } {
            0 => Ok(Self { py: data.py(), view }),
            _ => {
                let error = PyErr::fetch(data.py());
                data.py().import("aconn._buffers")?.call_method1("refuse_times", (data,))?;
                Err(error)
            }
        }
    }

    /// That of the object whose memory it is, which `data` may only be a view of.
    fn owner_type(&self, data: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyType>> {
        // SAFETY: it is NULL, or a reference that the buffer holds.
        let exporter = unsafe { Borrowed::from_ptr_or_opt(self.py, self.view.obj) };
        match exporter.as_deref().unwrap_or(data) {
            view if view.is_instance_of::<PyMemoryView>() => Ok(view.getattr(intern!(self.py, "obj"))?.get_type()),
            owner => Ok(owner.get_type()),
        }
    }

    /// In the terms of the module `struct`.
    fn format(&self) -> &[u8] {
        // SAFETY: it is a terminated text that lasts as long as the buffer, or NULL for plain bytes.
        if self.view.format.is_null() { b"B" } else { unsafe { CStr::from_ptr(self.view.format) }.to_bytes() }
    }

    fn item_size(&self) -> usize {
        self.view.itemsize as usize
    }

    fn is_contiguous(&self) -> bool {
        // SAFETY: the buffer has not been released.
        unsafe { ffi::PyBuffer_IsContiguous(&raw const *self.view, b'C' as c_char) != 0 }
    }

    /// Whether it is longer than 1 in two dimensions.
    fn is_table(&self) -> bool {
        // SAFETY: a buffer that was asked for in full has a length for each of its dimensions.
        let length = |dimension| unsafe { *self.view.shape.add(dimension) };
        (0..self.view.ndim as usize).filter(|&dimension| length(dimension) > 1).count() > 1
    }

    /// Its items, in C order.
    fn copy(&self) -> PyResult<Bound<'py, PyBytes>> {
        PyBytes::new_with(self.py, self.view.len as usize, |bytes| {
            let (to, from) = (bytes.as_mut_ptr().cast(), &raw const *self.view);
            // SAFETY: the buffer has not been released, and `bytes` is as long.
            match unsafe { ffi::PyBuffer_ToContiguous(to, from, self.view.len, b'C' as c_char) } {
                0 => Ok(()),
                _ => Err(PyErr::fetch(self.py)),
            }
        })
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // SAFETY: `get` filled it, and `py` shows that this thread has the interpreter.
        unsafe { ffi::PyBuffer_Release(&raw mut *self.view) }
    }
}

/// A buffer that is read in place, as items of `T`.
pub struct Array<'py, T>(Buffer<'py>, PhantomData<T>);

impl<'py> Array<'py, u8> {
    pub fn of_bytes(name: &str, array: &Bound<'py, PyAny>) -> PyResult<Self> {
        Self::of(array, b"Bc", |_| true, || format!("{name} must be a contiguous buffer of bytes"))
    }
}

impl<'py> Array<'py, i64> {
    pub fn of_int64(name: &str, array: &Bound<'py, PyAny>) -> PyResult<Self> {
        let rule = || format!("{name} must be one contiguous, aligned column of little-endian int64");
        Self::of(array, b"qln", |buffer| !buffer.is_table(), rule)
    }
}

impl<'py, T> Array<'py, T> {
    /// `codes` are those that the module `struct` has for `T`, of which every bit pattern must be valid.
    fn of(
        array: &Bound<'py, PyAny>,
        codes: &[u8],
        has_shape: fn(&Buffer) -> bool,
        rule: impl Fn() -> String,
    ) -> PyResult<Self> {
        let buffer = Buffer::checked(array).map_err(|cause| match cause.is_instance_of::<PyException>(array.py()) {
            true => PyTypeError::new_err(format!("{}: {}", rule(), cause.value(array.py()))),
            false => cause,
        })?;
        let has_code = matches!(buffer.format(), [code] | [b'@' | b'=' | b'<', code] if codes.contains(code));
        let is_aligned = buffer.view.len == 0 || buffer.view.buf.cast::<T>().is_aligned();
        if has_code
            && buffer.item_size() == size_of::<T>()
            && is_aligned
            && buffer.is_contiguous()
            && has_shape(&buffer)
        {
            return Ok(Self(buffer, PhantomData));
        }
        Err(PyTypeError::new_err(rule()))
    }

    /// # Safety
    /// Nothing may write to the buffer while the slice is in use.
    pub unsafe fn items(&self) -> &[T] {
        match self.0.view.len as usize / size_of::<T>() {
            0 => &[],
            // SAFETY: `of` has checked its layout, and the buffer keeps it in place. The rest is the caller's promise.
            count => unsafe { std::slice::from_raw_parts(self.0.view.buf.cast(), count) },
        }
    }
}

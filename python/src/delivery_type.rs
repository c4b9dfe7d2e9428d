//! The Python type `Delivery`, which holds a `Delivery` and inherits its methods from `DeliveryMethods`.
//!
//! Making, awaiting and freeing an instance of a PyO3 class costs about twice what an offer does, and much of that is
//! for the garbage collector. So those three steps are written here against Python's C API.

use crate::delivery::{Delivery, DeliveryMethods};
use pyo3::exceptions::{PyMemoryError, PyTypeError};
use pyo3::ffi::{self, PyObject, PyType_Slot};
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use std::ffi::{CStr, c_int, c_void};
use std::ptr::null_mut;

const DOC: &CStr = c"The outcome of `Sink.send_async`. Await it, call `result()`, or give it a callback.";

#[repr(C)]
struct Instance {
    head: PyObject,
    delivery: Delivery,
}

#[inline(always)]
pub fn get(py: Python<'_>) -> PyResult<&Bound<'_, PyType>> {
    static TYPE: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    Ok(TYPE.get_or_try_init(py, || make(py))?.bind(py))
}

#[cold]
fn make(py: Python) -> PyResult<Py<PyType>> {
    let base = py.get_type::<DeliveryMethods>();
    assert_eq!(base.getattr("__basicsize__")?.extract::<usize>()?, size_of::<PyObject>(), "the base has no fields");
    let slot = |slot, pfunc| PyType_Slot { slot, pfunc };
    let mut slots = [
        slot(ffi::Py_tp_doc, DOC.as_ptr().cast_mut().cast()),
        slot(ffi::Py_tp_dealloc, free as *mut c_void),
        slot(ffi::Py_tp_traverse, visit_nothing as *mut c_void),
        slot(ffi::Py_am_await, begin_await as *mut c_void),
        slot(ffi::Py_tp_iternext, resume_await as *mut c_void),
        slot(0, null_mut()),
    ];
    let mut spec = ffi::PyType_Spec {
        name: c"aconn.Delivery".as_ptr(),
        basicsize: size_of::<Instance>() as c_int,
        itemsize: 0,
        flags: (ffi::Py_TPFLAGS_DEFAULT | ffi::Py_TPFLAGS_DISALLOW_INSTANTIATION) as _,
        slots: slots.as_mut_ptr(),
    };
    // SAFETY: each slot has the signature that Python expects, the list of them is terminated, and the name is static.
    let made = unsafe { Bound::from_owned_ptr_or_err(py, ffi::PyType_FromSpecWithBases(&raw mut spec, base.as_ptr())) };
    Ok(made?.cast_into::<PyType>()?.unbind())
}

#[inline(always)]
pub fn wrap(py: Python<'_>, delivery: Delivery) -> PyResult<Bound<'_, PyAny>> {
    let kind = get(py)?;
    // SAFETY: this thread has the interpreter. The memory has the size of the type's instances, and all of it is
    // filled before Python sees it. `PyObject_Init` gives the one reference that is returned.
    unsafe {
        let instance = ffi::PyObject_Malloc(size_of::<Instance>()).cast::<Instance>();
        if instance.is_null() {
            return Err(PyMemoryError::new_err(()));
        }
        (&raw mut (*instance).delivery).write(delivery);
        Ok(Bound::from_owned_ptr(py, ffi::PyObject_Init(instance.cast(), kind.as_type_ptr())))
    }
}

#[inline(always)]
pub fn unwrap<'a>(object: &'a Bound<DeliveryMethods>) -> PyResult<&'a Delivery> {
    if object.as_any().get_type_ptr() != get(object.py())?.as_type_ptr() {
        return Err(PyTypeError::new_err("only send_async makes a Delivery"));
    }
    // SAFETY: only `wrap` makes instances of that type, and `object` keeps this one alive.
    Ok(unsafe { &(*object.as_ptr().cast::<Instance>()).delivery })
}

unsafe extern "C" fn free(object: *mut PyObject) {
    // SAFETY: Python calls this once, with the interpreter, for an instance that `wrap` made. The base has no fields to
    // drop, and each instance holds a reference to its type.
    unsafe {
        let (delivery, kind) = ((&raw const (*object.cast::<Instance>()).delivery).read(), ffi::Py_TYPE(object));
        ffi::PyObject_Free(object.cast());
        ffi::Py_DECREF(kind.cast());
        delivery.release(Python::assume_attached());
    }
}

/// It is never called. A type that has this slot of its own does not inherit the garbage collector from its base.
extern "C" fn visit_nothing(_: *mut PyObject, _: ffi::visitproc, _: *mut c_void) -> c_int {
    0
}

unsafe extern "C" fn begin_await(object: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls this with the interpreter, and with a live object.
    unsafe { ffi::Py_NewRef(object) }
}

/// NULL with no exception ends the `await`, which then gives None.
unsafe extern "C" fn resume_await(object: *mut PyObject) -> *mut PyObject {
    // SAFETY: Python calls this with the interpreter, for an instance that `wrap` made. So its type has a base, whose
    // `__next__` has filled that slot with a function of this signature.
    unsafe {
        if (*object.cast::<Instance>()).delivery.needs_no_turn() {
            return null_mut();
        }
        let base = ffi::PyType_GetSlot(ffi::Py_TYPE(object), ffi::Py_tp_base);
        let next = ffi::PyType_GetSlot(base.cast(), ffi::Py_tp_iternext);
        std::mem::transmute::<*mut c_void, ffi::iternextfunc>(next)(object)
    }
}

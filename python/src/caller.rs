//! Who is calling: an asyncio task, or else a thread. A flush answers for its caller's own messages.

use crate::hearing::Flusher;
use aconn_base::os::{fork_generation, thread_pointer};
use pyo3::ffi::{PyDict_Next, PyObject};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyDict;
use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, Ordering::Relaxed};

/// A thread has an id too, since another thread may publish an offer of its own that had to wait.
struct Thread {
    id: u64,
    has_offered_since_flush: Cell<bool>,
}

impl Drop for Thread {
    /// A later thread may have the same pointer.
    fn drop(&mut self) {
        LAST_THREAD.pointer.store(0, Relaxed);
    }
}

thread_local! {
    static THREAD: Thread = Thread { id: new_id(), has_offered_since_flush: Cell::new(false) };
}

/// The thread that last offered outside a task, unless a flush came after. In a shared library, reading a thread-local
/// is a call. Only a thread that has the interpreter fills or reads this, so its fields agree.
static LAST_THREAD: KnownThread = KnownThread { pointer: AtomicUsize::new(0), id: AtomicU64::new(0) };

struct KnownThread {
    pointer: AtomicUsize,
    id: AtomicU64,
}

/// The task that last called. It is kept as `LAST_THREAD` is.
static LAST_TASK: KnownTask = KnownTask {
    address: AtomicPtr::new(null_mut()),
    thread: AtomicUsize::new(0),
    fork_generation: AtomicU32::new(0),
    id: AtomicU64::new(0),
};

struct KnownTask {
    /// Only ever compared.
    address: AtomicPtr<PyObject>,
    thread: AtomicUsize,
    /// In a forked child, the task that forked seems to be running for ever.
    fork_generation: AtomicU32,
    id: AtomicU64,
}

/// Lasts as long as its task.
#[pyclass(frozen, module = "aconn._native")]
pub struct TaskId {
    #[pyo3(get)]
    number: u64,
}

#[pymethods]
impl TaskId {
    #[new]
    fn new() -> Self {
        Self { number: new_id() }
    }
}

impl Drop for TaskId {
    /// A later task may have the same address.
    fn drop(&mut self) {
        if LAST_TASK.id.load(Relaxed) == self.number {
            LAST_TASK.thread.store(0, Relaxed);
        }
    }
}

struct Asyncio {
    /// The task that each event loop is running at this moment. Python 3.14 keeps that elsewhere.
    ///
    /// Asking asyncio costs a good part of an offer, and in Python 3.11 several offers. Looking in here does not.
    running_tasks: Option<Py<PyDict>>,
    running_loop: Py<PyAny>,
    current_task: Py<PyAny>,
    /// `aconn._tasks`.
    tasks: Py<PyModule>,
    /// Its `ids`.
    ids: Py<PyAny>,
    /// A context variable with the id of the thread that last called in that context, and whom it stands in for.
    context_thread: Py<PyAny>,
}

impl Asyncio {
    #[cold]
    fn import(py: Python) -> PyResult<Self> {
        let (asyncio, variable) = (py.import("asyncio")?, py.import("contextvars")?.getattr("ContextVar")?);
        let running_tasks = match py.version_info() < (3, 14) {
            true => Some(asyncio.getattr("tasks")?.getattr("_current_tasks")?.extract()?),
            false => None,
        };
        let tasks = py.import("aconn._tasks")?;
        Ok(Self {
            running_tasks,
            running_loop: asyncio.getattr("_get_running_loop")?.unbind(),
            current_task: asyncio.getattr("current_task")?.unbind(),
            ids: tasks.getattr("ids")?.unbind(),
            tasks: tasks.unbind(),
            context_thread: variable.call1(("aconn_thread",))?.unbind(),
        })
    }

    #[inline]
    fn get(py: Python) -> PyResult<&'static Self> {
        static ASYNCIO: PyOnceLock<Asyncio> = PyOnceLock::new();
        ASYNCIO.get_or_try_init(py, || Self::import(py))
    }

    /// None outside a task.
    #[inline(always)]
    fn task_id(&self, py: Python) -> PyResult<Option<u64>> {
        let Some(running) = &self.running_tasks else { return self.ask_for_task_id(py) };
        if running.bind(py).is_empty() {
            return Ok(None);
        }
        if let Some((address, id)) = last_task() {
            let (mut cursor, mut task) = (0, null_mut());
            // SAFETY: it is a dictionary, and nothing changes it while this thread has the interpreter.
            while unsafe { PyDict_Next(running.as_ptr(), &raw mut cursor, null_mut(), &raw mut task) } != 0 {
                if task == address {
                    return Ok(Some(id));
                }
            }
        }
        self.ask_for_task_id(py)
    }

    #[inline(never)]
    fn ask_for_task_id(&self, py: Python) -> PyResult<Option<u64>> {
        let running_loop = self.running_loop.bind(py).call0()?;
        if running_loop.is_none() {
            return Ok(None);
        }
        let task = self.current_task.bind(py).call1((running_loop,))?;
        if task.is_none() {
            return Ok(None);
        }
        if let Some((_, id)) = last_task().filter(|&(address, _)| address == task.as_ptr()) {
            return Ok(Some(id));
        }
        let id = match self.ids.bind(py).call_method1(intern!(py, "get"), (&task,))?.cast::<TaskId>() {
            Ok(known) => known.get().number,
            Err(_) => self.tasks.call_method1(py, intern!(py, "identify_running"), (&task,))?.extract(py)?,
        };
        LAST_TASK.address.store(task.as_ptr(), Relaxed);
        LAST_TASK.thread.store(thread_pointer(), Relaxed);
        LAST_TASK.fork_generation.store(fork_generation(), Relaxed);
        LAST_TASK.id.store(id, Relaxed);
        Ok(Some(id))
    }

    fn lineage(&self, py: Python) -> PyResult<Vec<u64>> {
        self.tasks.getattr(py, intern!(py, "lineage"))?.call_method0(py, intern!(py, "get"))?.extract(py)
    }

    #[cold]
    fn begin_offering(&self, py: Python) -> PyResult<u64> {
        let (id, has_offered) = THREAD.with(|thread| (thread.id, thread.has_offered_since_flush.replace(true)));
        if !has_offered {
            self.context_thread.call_method1(py, intern!(py, "set"), ((id, ()),))?;
        }
        LAST_THREAD.id.store(id, Relaxed);
        LAST_THREAD.pointer.store(thread_pointer(), Relaxed);
        Ok(id)
    }
}

/// Its address and its id, if it called on this thread.
#[inline(always)]
fn last_task() -> Option<(*mut PyObject, u64)> {
    let KnownTask { address, thread, fork_generation: generation, id } = &LAST_TASK;
    let is_ours = thread.load(Relaxed) == thread_pointer() && generation.load(Relaxed) == fork_generation();
    is_ours.then(|| (address.load(Relaxed), id.load(Relaxed)))
}

fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// An id above those of all the tasks that are alive, and below those of all that are made later.
pub fn above_living_tasks(py: Python) -> PyResult<u64> {
    Asyncio::get(py)?.tasks.call_method0(py, "identify_all")?;
    Ok(new_id())
}

/// The id to give the core with an offer.
#[inline(always)]
pub fn of_offer(py: Python) -> PyResult<u64> {
    let asyncio = Asyncio::get(py)?;
    match asyncio.task_id(py)? {
        Some(id) => Ok(id),
        None if LAST_THREAD.pointer.load(Relaxed) == thread_pointer() => Ok(LAST_THREAD.id.load(Relaxed)),
        None => asyncio.begin_offering(py),
    }
}

/// A thread that has not offered in this context may be flushing for a task, as under `asyncio.to_thread`. If that task
/// is not known it is a new caller, whom the core tells whether the sink's last message was lost.
pub fn of_flush(py: Python) -> PyResult<Flusher> {
    let asyncio = Asyncio::get(py)?;
    if let Some(id) = asyncio.task_id(py)? {
        let forebears = asyncio.lineage(py)?.into_iter().filter(|&other| other != id);
        let lineage = std::iter::once(id).chain(forebears).collect();
        return Ok(Flusher { thread: None, lineage, has_offers: false.into() });
    }
    let (id, has_offered) = THREAD.with(|thread| (thread.id, thread.has_offered_since_flush.take()));
    LAST_THREAD.pointer.store(0, Relaxed);
    let (thread, mut lineage): (u64, Vec<u64>) =
        asyncio.context_thread.call_method1(py, intern!(py, "get"), ((0, ()),))?.extract(py)?;
    if thread != id {
        lineage = asyncio.lineage(py)?;
        if lineage.is_empty() && !has_offered {
            lineage.push(new_id());
        }
        asyncio.context_thread.call_method1(py, intern!(py, "set"), ((id, &lineage),))?;
    }
    Ok(Flusher { thread: Some(id), lineage, has_offers: false.into() })
}
